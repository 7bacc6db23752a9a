# A patch. Send does the work for each record, and holds up to a thousand of them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fanfold-send
spec:
  template:
    spec:
      containers:
        - name: fanfold
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 1Gi }
