# The tests compile these themselves, against several sets of headers. This gets them warnings and lint.
add_library(release_programs OBJECT programs/client.c programs/kernels.c programs/library.c)
target_link_libraries(release_programs PRIVATE fovea_client_shared fovea_kernels fovea_shared)
