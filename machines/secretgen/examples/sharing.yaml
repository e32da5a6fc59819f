apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    team: sales
---
apiVersion: secretgen.carvel.dev/v1alpha1
kind: SecretExport
metadata:
  name: admin
  namespace: default
spec:
  dangerousToNamespacesSelector:
    - key: metadata.labels.team
      operator: In
      values: [sales]
---
apiVersion: secretgen.carvel.dev/v1alpha1
kind: SecretImport
metadata:
  name: admin
  namespace: shop
spec:
  fromNamespace: default
---
apiVersion: secretgen.carvel.dev/v1alpha1
kind: SecretTemplate
metadata:
  name: settings
  namespace: shop
spec:
  inputResources:
    - name: admin
      ref: { apiVersion: v1, kind: Secret, name: admin }
  template:
    stringData:
      settings.json: '{"user": "admin", "password": "$(.admin.stringData.password)"}'
---
# A placeholder. It is filled with the registry logins that are exported to its namespace.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: shop
  annotations:
    secretgen.carvel.dev/image-pull-secret: ""
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {}}'
