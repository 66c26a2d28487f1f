apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: staging
  namespace: default
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            env: staging
---
# The add-on of hello.yaml in two stages. A version goes to production when it is healthy in staging, and someone approves.
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata:
  name: hello
  annotations:
    troupe.dev/stages: staging, production:approve
spec:
  addOnMeta:
    displayName: Hello
  defaultConfigs:
    - group: addon.open-cluster-management.io
      resource: addontemplates
      name: hello
  installStrategy:
    type: Placements
    placements:
      - name: staging
        namespace: default
      - name: production
        namespace: default
        rolloutStrategy:
          type: Progressive
          progressive:
            maxConcurrency: 1
