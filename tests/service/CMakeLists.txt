# Its definitions of the engine's functions keep the linker from taking the real ones.
add_executable(fovea-mock mock_engine.c)
target_link_libraries(fovea-mock PRIVATE fovea_server)
target_link_options(fovea-mock PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc)

add_executable(fovea-print-config print_config.c)
target_link_libraries(fovea-print-config PRIVATE fovea_config)
