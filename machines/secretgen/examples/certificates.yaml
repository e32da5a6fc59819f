apiVersion: secretgen.k14s.io/v1alpha1
kind: Certificate
metadata:
  name: root
spec:
  isCA: true
  keyAlgorithm: ECDSA
  duration: 3650
---
apiVersion: secretgen.k14s.io/v1alpha1
kind: Certificate
metadata:
  name: web
spec:
  caRef:
    name: root
  alternativeNames: [web.default.svc, 127.0.0.1]
  duration: 90
  renewBefore: 30d
  reissueOn: [CAChange, SpecChange]
  secretTemplate:
    type: kubernetes.io/tls
    stringData:
      tls.crt: $(certificate)
      tls.key: $(privateKey)
