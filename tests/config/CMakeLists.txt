add_executable(fovea-print-config print_config.c)
target_link_libraries(fovea-print-config PRIVATE fovea_config)
