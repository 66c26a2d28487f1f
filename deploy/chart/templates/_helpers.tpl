{{- define "troupe.name" -}}
{{- $name := ternary .Release.Name (printf "%s-troupe" .Release.Name) (contains "troupe" .Release.Name) -}}
{{- $name | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "troupe.hubName" -}}
{{- include "troupe.name" . }}.{{ .Release.Namespace -}}
{{- end -}}

{{- define "troupe.labels" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "troupe.replicaLabels" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: replica
{{- end -}}

{{- define "troupe.redisLabels" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: redis
{{- end -}}

{{/* An observe-only replica uses no Redis. */}}
{{- define "troupe.redisMode" -}}
{{- ternary "none" .Values.redis.mode .Values.observeOnly -}}
{{- end -}}

{{/* An observe-only replica must not be able to impersonate. */}}
{{- define "troupe.servesApi" -}}
{{- if and .Values.api.enabled (not .Values.observeOnly) }}true{{ end -}}
{{- end -}}

{{- define "troupe.redisSecret" -}}
{{- .Values.redis.bundled.passwordSecret | default (printf "%s-redis" (include "troupe.name" .)) -}}
{{- end -}}

{{- define "troupe.image" -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{/* What the pods of Troupe and of Redis have in common. Both meet the restricted Pod Security Standard. */}}
{{- define "troupe.podSettings" -}}
# Kubernetes would describe the Services in variables that start with TROUPE_, as Troupe's flags do.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  {{- end }}
  seccompProfile: { type: RuntimeDefault }
{{- $optional := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
{{- range $field, $value := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "troupe.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end -}}
