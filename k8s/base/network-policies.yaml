# Whatever these do not allow is refused. The services never call one another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fanfold-servers
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: fanfold }
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53 }
        - { port: 5432 } # PostgreSQL
        - { port: 6432 } # PgBouncer
        - { port: 5671 } # AMQP over TLS
        - { port: 5672 } # AMQP
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fanfold-outside-systems
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/component
        operator: In
        values: [management, processing, send]
    matchLabels: { app.kubernetes.io/name: fanfold }
  policyTypes: [Egress]
  egress:
    - ports:
        - { port: 443 }
        - { port: 22 } # SFTP
        - { port: 465 } # mail over TLS
        - { port: 587 } # mail with STARTTLS
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fanfold-clients
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: management }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { fanfold-client: "true" }
      ports:
        - { port: http }
