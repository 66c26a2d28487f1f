{{- /* A hub has one `addons` controller, so two releases on it do not both make this. */ -}}
{{- if and (has "addons" .Values.controllers) (not .Values.observeOnly) }}
# For people. It leaves out configs and ManifestWorks, which may hold Secrets, and the proxy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "troupe.name" . }}-viewer
  labels: {{- include "troupe.labels" . | nindent 4 }}
rules:
  - apiGroups: [cluster.open-cluster-management.io]
    resources:
      - managedclusters
      - managedclustersets
      - managedclustersetbindings
      - placements
      - placementdecisions
      - addonplacementscores
    verbs: [get, list, watch]
  - apiGroups: [addon.open-cluster-management.io]
    resources: [clustermanagementaddons, managedclusteraddons]
    verbs: [get, list, watch]
  - { apiGroups: [troupe.dev], resources: [actors, traces], verbs: [list] }
  # In the console: which objects a revision changes, and the images of their containers.
  - { apiGroups: [troupe.dev], resources: [changes], verbs: [get] }
{{- end }}
