pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(MICROHTTPD IMPORTED_TARGET libmicrohttpd)

add_library(fovea_server STATIC
    access.c
    address.c
    answer.c
    arena.c
    cache.c
    front.c
    gate.c
    host.c
    mailbox.c
    memfile.c
    metrics.c
    peers.c
    planning.c
    probes.c
    regions.c
    replies.c
    router.c
    server.c
    task.c
    workers.c
)
target_link_libraries(fovea_server PUBLIC fovea_config fovea_pipeline fovea_protocol
    PRIVATE PkgConfig::SODIUM PkgConfig::ZMQ)

if(MICROHTTPD_FOUND)
    fovea_add_module(http http.c)
    target_link_libraries(fovea_module_http PRIVATE PkgConfig::MICROHTTPD)
    add_dependencies(fovea_server fovea_module_http)
endif()
