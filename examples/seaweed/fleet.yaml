# SeaweedFS on every cluster whose Secret is labelled troupe.dev/seaweed=true, one cluster at a time.
# The rollout moves to the next cluster when the Seaweed on this one is Ready. See docs/seaweed.md.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: global
  namespace: default
spec:
  clusterSet: global
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: storage
  namespace: default
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            troupe.dev/seaweed: 'true'
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata:
  name: storage
spec:
  addonName: storage
  agentSpec:
    workload:
      manifests:
        - apiVersion: v1
          kind: Namespace
          metadata:
            name: storage
        - apiVersion: seaweed.seaweedfs.com/v1
          kind: Seaweed
          metadata:
            name: store
            namespace: storage
            annotations:
              troupe.dev/balance-schedule: '0 3 * * 0'
          spec:
            image: chrislusf/seaweedfs
            version: '4.18'
            master:
              replicas: 3
              volumeSizeLimitMB: 1024
              # One more copy, on another server.
              defaultReplication: '001'
              persistence:
                enabled: true
            volume:
              replicas: 3
              dataCenter: '{{CLUSTER_NAME}}'
              requests:
                storage: 20Gi
            filer:
              replicas: 1
              persistence:
                enabled: true
              config: |
                [leveldb2]
                enabled = true
                dir = "/data/filerldb2"
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata:
  name: storage
  annotations:
    # A cluster that leaves the Placement keeps its storage running.
    troupe.dev/keep-on-removal: 'true'
spec:
  addOnMeta:
    displayName: SeaweedFS
  defaultConfigs:
    - group: addon.open-cluster-management.io
      resource: addontemplates
      name: storage
  installStrategy:
    type: Placements
    placements:
      - name: storage
        namespace: default
        rolloutStrategy:
          type: Progressive
          progressive:
            maxConcurrency: 1
