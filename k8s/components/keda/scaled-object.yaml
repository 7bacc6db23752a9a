# A send replica runs out of open calls or out of CPU. The queue's depth shows neither, since
# the queue is kept short: see docs/deploying.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fanfold-send
  labels: { app.kubernetes.io/name: fanfold }
spec:
  scaleTargetRef: { name: fanfold-send }
  # Never 0: both signals come from live replicas.
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # Seconds spent in calls each second, which is the mean number of open calls.
        query: >-
          max(sum by (call)
          (rate(fanfold_call_seconds_sum{namespace="fanfold", component="send"}[1m])))
        # For each replica: 70% of a job's default `concurrency`.
        threshold: "70"
    - type: cpu
      metricType: Utilization
      metadata:
        value: "70"
