apiVersion: v1
kind: ConfigMap
metadata:
  name: '{{ .Release.Name }}'
data:
  index.html: |-
    {{ .Values.greeting.word }}, {{ .Values.greeting.name }}
