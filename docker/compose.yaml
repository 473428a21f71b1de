# docker compose -f docker/compose.yaml up cpu     (or: up cuda, up jetson, up thor)
name: fovea

x-server: &server
  # Insecure only within the container's network: the ports are published on the host's loopback alone.
  command: [serve, --insecure, --api, "0.0.0.0:8000", --model, "${MODEL:-facebook/dinov2-small}"]
  ports: ["127.0.0.1:5555:5555", "127.0.0.1:8000:8000", "127.0.0.1:8080:8080"]
  environment:
    HF_TOKEN:
    FOVEA_API_KEY_FILE: ${API_KEY_FILE:+/run/api-key}
  volumes: ["cache:/cache", "${API_KEY_FILE:-/dev/null}:/run/api-key:ro"]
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

  # A Jetson takes its GPU from the runtime, and lets only its own render group use it:
  #   export RENDER_GID=$(getent group render | cut -d: -f3)
  # The fallback is the video group, which the image's user has already.
  jetson: &jetson
    <<: *server
    image: fovea:jetson
    build: { context: .., dockerfile: docker/Dockerfile, target: jetson }
    profiles: [jetson]
    runtime: nvidia
    group_add: ["${RENDER_GID:-video}"]

  # Thor, and Orin from JetPack 7.2 on, run the ordinary CUDA 13 for Arm.
  thor:
    <<: *jetson
    image: fovea:cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    profiles: [thor]

volumes:
  cache:
