# docker compose -f docker/compose.yaml up cpu     (or: up cuda)
name: fovea

x-server: &server
  # Insecure only within the container's network: the ports are published on the host's loopback alone.
  command: [serve, --insecure, --model, "${MODEL:-facebook/dinov2-small}"]
  ports: ["127.0.0.1:5555:5555", "127.0.0.1:8080:8080"]
  environment: [HF_TOKEN]
  volumes: ["cache:/cache"]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 35s

services:
  cpu:
    <<: *server
    image: fovea:cpu
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }

  cuda:
    <<: *server
    image: fovea:cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    profiles: [cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  cache:
