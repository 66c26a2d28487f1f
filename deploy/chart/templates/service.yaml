apiVersion: v1
kind: Service
metadata:
  name: {{ include "troupe.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "troupe.replicaLabels" . | nindent 4 }}
  ports:
    - name: {{ ternary "http" "https" (empty .Values.tlsSecret) }}
      port: {{ .Values.service.port }}
      targetPort: http
