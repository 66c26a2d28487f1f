{{- if ne (include "troupe.redisMode" .) "none" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "troupe.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # Every replica is unready while Redis is away, and that must not stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "troupe.replicaLabels" . | nindent 6 }}
{{- end }}
