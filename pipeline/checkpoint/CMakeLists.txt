pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(fovea_checkpoint STATIC
    layout.c
    places.c
    safetensors.c
    section.c
    weights.c
    writer.c
)
target_link_libraries(fovea_checkpoint PUBLIC fovea_base PkgConfig::JANSSON)
