# The CUDA back end's host code, on a fake driver and fake kernels. It needs neither a GPU nor the toolkit.
set(host_sources
    device.c
    attention/query_tiles.c
    attention/select.c
    attention/work_list.c
    linear/fused.c
    linear/layer.c
    linear/packer.c
    linear/run.c
    linear/scratch.c
    linear/tiling_sm80.c
    linear/tiling_sm90.c
    linear/unfused.c
    linear/weight_arena.c
    runtime/context.c
    runtime/stream.c
)
list(TRANSFORM host_sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/)
add_library(fake_cuda STATIC ${host_sources} fake/driver.c fake/kernels.c)
target_include_directories(fake_cuda PUBLIC fake)
target_link_libraries(fake_cuda PUBLIC fovea_base PkgConfig::CMOCKA)

fovea_unit_test(cuda_attention fake_cuda)
fovea_unit_test(cuda_device fake_cuda)
fovea_unit_test(cuda_linear fake_cuda)
fovea_unit_test(tiling fake_cuda)
