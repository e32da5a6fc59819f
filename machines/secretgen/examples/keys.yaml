apiVersion: secretgen.k14s.io/v1alpha1
kind: RSAKey
metadata:
  name: signing
---
apiVersion: secretgen.k14s.io/v1alpha1
kind: SSHKey
metadata:
  name: deploy
spec:
  keyAlgorithm: Ed25519
  rotateEvery: 90d
