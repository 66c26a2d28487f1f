{{- if .Values.networkPolicy.enabled }}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "troupe.replicaLabels" . | fromYaml)) }}
{{- $redis := dict "podSelector" (dict "matchLabels" (include "troupe.redisLabels" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "troupe.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  podSelector: {{ toJson $replicas.podSelector }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from: {{ prepend .Values.networkPolicy.from $replicas | toJson }}
      ports: [{ port: 8080 }]
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to: {{ list $replicas $redis | toJson }}
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- if eq (include "troupe.redisMode" .) "bundled" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "troupe.name" . }}-redis
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  podSelector: {{ toJson $redis.podSelector }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{{ toJson $replicas }}]
      ports: [{ port: 6379 }]
{{- end }}
{{- end }}
