# Needs KEDA, the metrics server, and the prometheus component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scaled-object.yaml

patches:
  # Or each `kubectl apply` would undo the scaling.
  - target: { kind: Deployment, name: fanfold-send }
    patch: |
      - { op: remove, path: /spec/replicas }
