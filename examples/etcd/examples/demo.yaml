apiVersion: etcd.example.com/v1
kind: EtcdCluster
metadata:
  name: demo
spec:
  size: 3
  version: 3.4.37
  backups:
    cron: "0 3 * * *"
