{{- if eq (include "troupe.redisMode" .) "bundled" }}
{{- $name := printf "%s-redis" (include "troupe.name" .) }}
{{- if not .Values.redis.bundled.passwordSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 32 | b64enc) | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  selector: {{- include "troupe.redisLabels" . | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
# It stores nothing. But a Deployment can have two pods at once, and each would give out the same locks.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  # The default would wait for a broken pod to become ready before it replaced it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "troupe.redisLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.redisLabels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "troupe.podSettings" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.bundled.image }}
          command: [redis-server]
          args: [--save, '', --appendonly, 'no', --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ include "troupe.redisSecret" . | quote }}, key: password }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 2
          livenessProbe:
            exec: { command: [redis-cli, ping] }
            timeoutSeconds: 5
          resources: {{ toJson .Values.redis.bundled.resources }}
          securityContext: {{- include "troupe.containerSecurity" . | nindent 12 }}
{{- end }}
