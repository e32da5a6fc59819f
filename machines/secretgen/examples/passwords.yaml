apiVersion: secretgen.k14s.io/v1alpha1
kind: Password
metadata:
  name: admin
---
apiVersion: secretgen.k14s.io/v1alpha1
kind: Password
metadata:
  name: database
spec:
  length: 32
  digits: 4
  secretTemplate:
    type: Opaque
    stringData:
      url: postgres://app:$(value)@database/app
