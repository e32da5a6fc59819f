apiVersion: app.example.com/v1alpha1
kind: Game
metadata:
  name: chess
---
apiVersion: app.example.com/v1alpha1
kind: Game
metadata:
  name: checkers
spec:
  configMapName: checkers-rules
