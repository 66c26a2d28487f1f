apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "troupe.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}

{{- $name := include "troupe.hubName" . }}
{{- $rights := include "troupe.rights" . | fromYaml }}
{{- include "troupe.grant" (dict "root" . "name" $name "rules" (concat $rights.everywhere .Values.rbac.extraRules)) }}
{{- include "troupe.grant" (dict "root" . "name" $name "namespace" .Release.Namespace "rules" $rights.atHome) }}

{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "list" "watch") }}
{{- $namespaces := .Values.rbac.secretNamespaces }}
{{- range .Values.clusterSecrets }}{{ $namespaces = concat $namespaces . }}{{ end }}
{{- range uniq $namespaces }}
{{- include "troupe.grant" (dict "root" $ "name" (print $name ".secrets") "namespace" . "rules" (list $secrets)) }}
{{- end }}

{{- if and .Values.localCluster.enabled (not .Values.observeOnly) }}
{{- /* A binding's role cannot change, so another role gets another name. */}}
{{- $role := .Values.localCluster.clusterRole }}
{{- include "troupe.grant" (dict "root" . "name" (print $name ".local." $role) "role" $role) }}
{{- end }}
