add_library(fovea_host STATIC host.c)
target_link_libraries(fovea_host PUBLIC fovea_base)
