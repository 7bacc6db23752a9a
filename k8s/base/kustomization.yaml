apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - management.yaml
  - processing.yaml
  - send.yaml
  - migrate.yaml
  - apply.yaml
  - network-policies.yaml

patches:
  - path: every-pod.yaml
    target: { kind: Deployment|Job }
  - path: every-replica.yaml
    target: { kind: Deployment }
  - path: send-resources.yaml

labels:
  - pairs: { app.kubernetes.io/name: fanfold }
    includeSelectors: true

images:
  - { name: fanfold, newTag: 0.1.0 }

configMapGenerator:
  - name: fanfold-settings
    literals:
      - FANFOLD_NAMESPACE=fanfold
      - FANFOLD_HTTP=0.0.0.0:8080
      - FANFOLD_LOG_FORMAT=json
  - name: fanfold-jobs
    files:
      - jobs/statements.toml
      - jobs/statement.txt
