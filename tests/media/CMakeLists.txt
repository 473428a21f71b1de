add_executable(media-dump dump.c)
target_link_libraries(media-dump PRIVATE fovea_media)
