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
