# A Jetson or a small GPU: a 2B tower at one megapixel, planned for 2 GB of device memory.
# Host memory is capped too, since a Jetson's CPU and GPU share their memory.
# Name the checkpoint with --model.
device: cuda
precision: bf16
max_pixels: 1024x1024
batch_patches: 4096 # the patches of one megapixel
staging_bytes: 16MiB
video_decoder_bytes: 96MiB # one decoder, for 1080p; larger frames are decoded on the host

# A 200-megapixel photo decodes to 600 MB, and is decoded alone.
max_source_pixels: 210MP
decode_bytes: 768MiB
decode_threads: 2

max_request_bytes: 128MiB
queue_bytes: 256MiB
shm_bytes: 128MiB
max_items: 64
max_connections: 64
io_threads: 1
