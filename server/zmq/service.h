/* The wire protocol as a transport of the core. It parses messages, answers `info` and `cancel` at once,
 * hands `embed` and `plan` to the core, and sends what the core answers. Only the event loop calls this
 * module. */
#ifndef FV_SERVER_ZMQ_SERVICE_H
#define FV_SERVER_ZMQ_SERVICE_H

#include "server/core/core.h"
#include "server/zmq/router.h"

/* All are borrowed, and the struct itself must last as long as any request. */
typedef struct fv_zmq_service {
    const fv_config *config;
    fv_router *router;
    fv_core *core;
    fv_metrics *metrics;
} fv_zmq_service;

/* From now on, the core has a client for each of the router's connections. */
void fv_zmq_service_start(const fv_zmq_service *service);
/* Answers a message, or starts it on its way. Takes it over. */
void fv_zmq_service_handle(const fv_zmq_service *service, fv_message *message);

#endif
