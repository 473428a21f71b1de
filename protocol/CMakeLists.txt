pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_library(fovea_protocol STATIC
    fields.c
    grant.c
    keys.c
    parse.c
)
target_link_libraries(fovea_protocol PUBLIC fovea_base PkgConfig::JANSSON PRIVATE PkgConfig::ZMQ)
