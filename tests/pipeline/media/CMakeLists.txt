add_executable(media-dump dump.c)
target_link_libraries(media-dump PRIVATE fovea_media)

fovea_unit_test(picture fovea_media)
fovea_unit_test(raw fovea_media)
fovea_unit_test(sampling fovea_media)
fovea_unit_test(video fovea_media)
