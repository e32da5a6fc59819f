# These addresses are reserved for documentation. With no probe, nothing is sent to them and they count as healthy.
apiVersion: sealos.io/v1beta1
kind: ClusterEndpoint
metadata:
  name: database
spec:
  periodSeconds: 10
  ports:
    - name: sql
      port: 5432
      targetPort: 5432
      hosts: [192.0.2.10, 192.0.2.11, "2001:db8::10"]
      tcpSocket:
        enable: false
