# What the add-on puts on each cluster. Edit it and apply it again to start a rollout.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata:
  name: hello
spec:
  addonName: hello
  agentSpec:
    workload:
      manifests:
        - apiVersion: v1
          kind: Namespace
          metadata:
            name: hello
        - apiVersion: v1
          kind: ConfigMap
          metadata:
            name: hello
            namespace: hello
          data:
            index.html: Hello from {{CLUSTER_NAME}}
        - apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: hello
            namespace: hello
          spec:
            selector:
              matchLabels:
                app: hello
            template:
              metadata:
                labels:
                  app: hello
              spec:
                containers:
                  - name: web
                    image: nginx:1.29-alpine
                    volumeMounts:
                      - name: page
                        mountPath: /usr/share/nginx/html
                volumes:
                  - name: page
                    configMap:
                      name: hello
---
# Which clusters get it: one at a time, and no further if one fails.
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata:
  name: hello
  # To go back to the last good version without being asked:
  # annotations: { troupe.dev/rollback: auto }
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
      - name: production
        namespace: default
        rolloutStrategy:
          type: Progressive
          progressive:
            maxConcurrency: 1
