# A secured SeaweedFS with one bucket, and a key that may use only that bucket. See docs/seaweed-s3.md.
# Clients use http://store-s3.NAMESPACE.svc:8333, with the key in the Secret `photos-key`.
apiVersion: seaweed.seaweedfs.com/v1
kind: Seaweed
metadata:
  name: store
spec:
  image: chrislusf/seaweedfs:4.18
  tls:
    enabled: true
  securityConfig:
    jwtSigning:
      volumeWrite: true
      volumeRead: true
      filerWrite: true
      filerRead: true
  master:
    replicas: 1
    volumeSizeLimitMB: 256
    persistence:
      enabled: true
  volume:
    replicas: 1
    requests:
      storage: 10Gi
  filer:
    replicas: 1
  s3: {}
---
apiVersion: seaweed.seaweedfs.com/v1
kind: Bucket
metadata:
  name: photos
spec:
  clusterRef:
    name: store
---
apiVersion: seaweed.seaweedfs.com/v1
kind: S3Identity
metadata:
  name: gallery
spec:
  seaweedRef:
    name: store
---
apiVersion: seaweed.seaweedfs.com/v1
kind: S3Credentials
metadata:
  name: gallery
spec:
  seaweedRef:
    name: store
  identityRef:
    name: gallery
  secretRef:
    name: photos-key
---
apiVersion: seaweed.seaweedfs.com/v1
kind: S3Policy
metadata:
  name: use-photos
spec:
  seaweedRef:
    name: store
  statements:
    - effect: Allow
      actions: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject]
      resources: [photos, photos/*]
---
apiVersion: seaweed.seaweedfs.com/v1
kind: S3PolicyBinding
metadata:
  name: gallery-uses-photos
spec:
  seaweedRef:
    name: store
  policyRef:
    name: use-photos
  subjects:
    - name: gallery
