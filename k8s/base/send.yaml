apiVersion: apps/v1
kind: Deployment
metadata:
  name: fanfold-send
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: send }
  template:
    metadata:
      labels: { app.kubernetes.io/component: send }
    spec:
      containers:
        - name: fanfold
          command: [fanfold, serve, send]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fanfold-send
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: send }
