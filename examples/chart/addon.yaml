# `npm start` serves the chart in greeter/ from this repository. Change a value and apply again to start a rollout.
apiVersion: troupe.dev/v1alpha1
kind: Chart
metadata:
  name: greeter
spec:
  repository: http://127.0.0.1:8879
  chart: greeter
  version: 1.0.0
  namespace: greeter
  values:
    greeting:
      name: '{{CLUSTER_NAME}}'
  valuesFrom:
    # With no namespace, it is looked up in each cluster's namespace on the hub.
    - kind: ConfigMap
      name: greeter-values
---
# One cluster differs by one value.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter-values
  namespace: west
data:
  values.yaml: |
    greeting:
      word: Howdy
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata:
  name: greeter
  annotations:
    troupe.dev/rollback: auto
spec:
  addOnMeta:
    displayName: Greeter
  defaultConfigs:
    - group: troupe.dev
      resource: charts
      name: greeter
  installStrategy:
    type: Placements
    placements:
      - name: production
        namespace: default
        rolloutStrategy:
          type: Progressive
          progressive:
            maxConcurrency: 1
