# Every key, at a value that is not its default, in the spellings that the manual allows.
x-model: &model
  model: ~/models/tower
  device: cuda:1
  precision: fp16 # the main mapping wins over a merge
x-limits: &limits
  device: cpu # an earlier merge wins over a later one
  max_pixels: 1280x720
  max_source_pixels: 40MP
  max_video_seconds: 600
  max_video_frames: 18_000
  max_video_pixels: 5000000000
  max_sampled_frames: "64"
  max_items: &some 48

<<: [*model, *limits]
models: [org/second, org/third]
text_tower: true
precision: NVFP4
keep_layers: [blocks.0.*, "*.down"]
quantize_activations: yes
kernels: scalar
jpeg_decoder: nvjpeg
video_decoder: nvdec
video_decoder_bytes: 768MiB
threads: 3
Decode-Threads: 5
batch_patches: 8192
batch_wait_ms: 1500us
decode_bytes: 1.5GiB
staging_bytes: 64MB
watchdog_ms: 2min
fault: alloc:7

bind: tcp://127.0.0.1:6000
http: 127.0.0.1:6001
api: 127.0.0.1:6002
api_key_file: /etc/fovea/keys
curve_key: /etc/fovea/server.key_secret
curve_clients: ~/clients
insecure: on
log_level: warning
log_format: json
io_threads: 2
max_connections: 100
max_pending: *some
max_request_bytes: 200000kB
queue_bytes: 2GB
allow_priority: false
cache_bytes: 256MiB
shm: 0
shm_bytes: 1073741824
shm_socket: /run/fovea/shm
shm_any_user: true
stall_timeout_ms: 10s
drain_timeout_ms: 2500
