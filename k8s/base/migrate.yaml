apiVersion: batch/v1
kind: Job
metadata:
  name: fanfold-migrate
spec:
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: { app.kubernetes.io/component: migrate }
    spec:
      restartPolicy: Never
      containers:
        - name: fanfold
          command: [fanfold, migrate]
