# Lets the Placements in `default` choose from every cluster.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: global
  namespace: default
spec:
  clusterSet: global
---
# A cluster gets its labels from its Secret.
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: production
  namespace: default
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            env: prod
