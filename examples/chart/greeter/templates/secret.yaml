# Each cluster gets a key of its own, and keeps it through upgrades.
apiVersion: v1
kind: Secret
metadata:
  name: '{{ .Release.Name }}'
stringData:
  session-key: '{{ randAlphaNum 32 }}'
