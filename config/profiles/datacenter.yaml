# One large GPU (H100, H200, L40S) with 16 cores and 64 GB of host memory, tuned for throughput.
# Name the checkpoint with --model. To serve other machines, add: --bind 'tcp://*:5555' --insecure
device: cuda
precision: bf16
max_pixels: 4096x4096
batch_patches: 32768
io_threads: 4
decode_bytes: 8GiB
queue_bytes: 16GiB
shm_bytes: 16GiB
