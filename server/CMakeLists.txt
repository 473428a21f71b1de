pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(MICROHTTPD IMPORTED_TARGET libmicrohttpd)

# A library of its own, so that its fuzzer need not build the engine.
add_library(fovea_api_body OBJECT http/base64.c http/body.c http/inputs.c http/json.c)
target_link_libraries(fovea_api_body PUBLIC fovea_config fovea_protocol)

add_library(fovea_server STATIC
    defaults.c
    drain.c
    event_loop.c
    server.c
    signals.c
    core/admission.c
    core/answer.c
    core/arena.c
    core/arrays.c
    core/cache.c
    core/core.c
    core/models.c
    core/plan_queue.c
    core/planning.c
    core/requests.c
    http/api.c
    http/exchange.c
    http/health.c
    http/keys.c
    http/port.c
    http/responses.c
    http/vectors.c
    shm/memfile.c
    shm/regions.c
    support/address.c
    support/descriptors.c
    support/mailbox.c
    support/metrics.c
    support/workers.c
    zmq/access.c
    zmq/bind.c
    zmq/handshake.c
    zmq/message.c
    zmq/peers.c
    zmq/publisher.c
    zmq/replies.c
    zmq/router.c
    zmq/send.c
    zmq/service.c
    zmq/zap.c
)
target_link_libraries(fovea_server PUBLIC fovea_config fovea_pipeline fovea_protocol
    PRIVATE fovea_api_body PkgConfig::SODIUM PkgConfig::ZMQ)
fovea_embed_file(http/page.html http/api.c)

if(MICROHTTPD_FOUND)
    fovea_add_module(http http/module.c)
    target_link_libraries(fovea_module_http PRIVATE PkgConfig::MICROHTTPD)
    add_dependencies(fovea_server fovea_module_http)
else()
    fovea_leave_out(http "pkg-config does not find libmicrohttpd")
endif()
