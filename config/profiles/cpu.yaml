# A machine without a GPU. Batches are small, which keeps latency low and costs a CPU little throughput.
# Name the checkpoint with --model.
device: cpu
precision: fp32
max_pixels: 1024x1024
batch_patches: 2048
decode_threads: 2
decode_bytes: 2GiB
max_request_bytes: 256MiB
queue_bytes: 1GiB
io_threads: 1

# A CPU needs longer to finish its queue after SIGTERM. Give the supervisor's stop time-out a little more than this.
drain_timeout_ms: 2min
