apiVersion: v1
kind: Namespace
metadata:
  name: fanfold-development
  labels: { pod-security.kubernetes.io/enforce: restricted }
