# No GPU. Small batches keep latency low, and cost a CPU little. Name the checkpoint with --model.
device: cpu
precision: fp32
max_pixels: 1024x1024
batch_patches: 2048
decode_threads: 2
decode_bytes: 2GiB
max_request_bytes: 256MiB
queue_bytes: 1GiB
io_threads: 1

# A queue takes longer to finish here. Give the supervisor's stop time-out a little more than this.
drain_timeout_ms: 2min
