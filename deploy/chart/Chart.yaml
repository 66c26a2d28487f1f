apiVersion: v2
name: troupe
description: A multi-cluster Kubernetes add-on controller with no leader
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is served as v1 from here on.
kubeVersion: '>=1.30.0-0'
