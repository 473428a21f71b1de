add_library(mock_gpu STATIC mock_gpu.c mock_stream.c)
target_link_libraries(mock_gpu PUBLIC fovea_pipeline PkgConfig::CMOCKA)

# Its definitions of the engine's functions keep the linker from taking the real ones.
add_executable(fovea-mock mock_engine.c)
target_link_libraries(fovea-mock PRIVATE fovea_server)
target_link_options(fovea-mock PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc)

add_library(cgroup_files MODULE cgroup_files.c)
target_link_libraries(cgroup_files PRIVATE fovea_base)

add_library(fake_v4l2 MODULE fake_v4l2.c)
target_link_libraries(fake_v4l2 PRIVATE fovea_base)

add_library(file_faults MODULE file_faults.c)
target_link_libraries(file_faults PRIVATE fovea_base)
