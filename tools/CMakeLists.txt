add_subdirectory(check)
add_subdirectory(check_jpeg)

add_executable(fovea-check-video check_video.c)
target_link_libraries(fovea-check-video PRIVATE fovea_pipeline)
