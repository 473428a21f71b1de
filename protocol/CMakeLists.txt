pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_library(fovea_protocol STATIC
    encode.c
    fields.c
    grant.c
    keys.c
    parse.c
    values.c
)
# It describes the public structs of the library and of the client, and links neither.
target_include_directories(fovea_protocol PUBLIC ../pipeline/include ../clients/c/include)
target_link_libraries(fovea_protocol PUBLIC fovea_base PkgConfig::JANSSON PRIVATE PkgConfig::ZMQ)
