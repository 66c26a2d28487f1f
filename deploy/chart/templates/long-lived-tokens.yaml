{{- if include "troupe.servesApi" . }}
{{- $name := print (include "troupe.hubName" .) ".long-lived-tokens" }}
# Lets people make API tokens that outlive the hub token that they use. The resource exists only for RBAC.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
rules:
  - { apiGroups: [auth.troupe.dev], resources: [longlivedtokens], verbs: [create] }
{{- with .Values.api.longLivedTokenSubjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects: {{ toJson . }}
{{- end }}
{{- end }}
