# Headless: the name gives every ready replica's address, and clients choose among them. Behind one virtual
# address, each long-lived connection would stay with a single replica.
apiVersion: v1
kind: Service
metadata:
  name: fovea
spec:
  clusterIP: None
  selector: { app: fovea }
  ports:
    - { name: zeromq, port: 5555 }
    - { name: http, port: 8080 }
---
# HTTP clients know one address, so the cluster spreads their connections.
apiVersion: v1
kind: Service
metadata:
  name: fovea-api
spec:
  selector: { app: fovea }
  ports:
    - { name: api, port: 8000 }
