# The template of hello.yaml with a newer image. Apply it to release a version.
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
                    image: nginx:1.29.1-alpine
                    volumeMounts:
                      - name: page
                        mountPath: /usr/share/nginx/html
                volumes:
                  - name: page
                    configMap:
                      name: hello
