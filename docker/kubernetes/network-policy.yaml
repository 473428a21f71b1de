# Pods of this namespace that are labelled fovea-client=true may embed. Anyone may read the metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fovea
spec:
  podSelector:
    matchLabels: { app: fovea }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { fovea-client: "true" }
      ports: [{ port: 5555 }, { port: 8000 }]
    - ports: [{ port: 8080 }]
