fovea_unit_test(tiling)
target_sources(test_tiling PRIVATE ${PROJECT_SOURCE_DIR}/kernels/cuda/linear/tiling.c
    ${PROJECT_SOURCE_DIR}/kernels/cuda/attention/query_tiles.c)
