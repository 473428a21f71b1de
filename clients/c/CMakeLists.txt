pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

add_library(fovea_client OBJECT
    answer.c
    client.c
    exchange.c
    fleet.c
    link.c
    policy.c
    region.c
    released.c
    replica.c
    resolver.c
    rows.c
    sender.c
)
target_include_directories(fovea_client PUBLIC include)
target_link_libraries(fovea_client PUBLIC fovea_base PRIVATE fovea_protocol PkgConfig::ZMQ)

# libfovea_client.so: the same objects, exporting only what client.h declares.
add_library(fovea_client_shared SHARED)
target_link_libraries(fovea_client_shared PRIVATE fovea_client)
target_include_directories(fovea_client_shared INTERFACE include ${PROJECT_SOURCE_DIR}/base/include)
set_target_properties(fovea_client_shared PROPERTIES OUTPUT_NAME fovea_client SOVERSION ${PROJECT_VERSION_MAJOR})
