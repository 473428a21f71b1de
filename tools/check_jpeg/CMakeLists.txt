pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET libjpeg)

add_library(jpeg_comparison STATIC comparison.c)
target_link_libraries(jpeg_comparison PUBLIC fovea_media fovea_reference)

add_executable(fovea-check-jpeg main.c seeded.c)
target_link_libraries(fovea-check-jpeg PRIVATE jpeg_comparison PkgConfig::JPEG)
if(TARGET fovea_module_cuda)
    add_dependencies(fovea-check-jpeg fovea_module_cuda)
endif()

if(FOVEA_SANITIZE)
    add_test(NAME jpeg COMMAND fovea-check-jpeg --count 100)
else()
    add_test(NAME jpeg COMMAND fovea-check-jpeg --count 500)
endif()
