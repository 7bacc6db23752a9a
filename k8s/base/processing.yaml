apiVersion: apps/v1
kind: Deployment
metadata:
  name: fanfold-processing
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: processing }
  template:
    metadata:
      labels: { app.kubernetes.io/component: processing }
    spec:
      containers:
        - name: fanfold
          command: [fanfold, serve, processing]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fanfold-processing
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: processing }
