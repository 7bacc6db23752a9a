apiVersion: apps/v1
kind: Deployment
metadata:
  name: fanfold-management
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: management }
  template:
    metadata:
      labels: { app.kubernetes.io/component: management }
    spec:
      containers:
        - name: fanfold
          command: [fanfold, serve, management]
          # Requests keep coming until every node has heard that the pod is going.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
---
apiVersion: v1
kind: Service
metadata:
  name: fanfold-management
spec:
  selector: { app.kubernetes.io/component: management }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fanfold-management
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: management }
