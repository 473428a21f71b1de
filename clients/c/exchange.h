/* An exchange is one request with its answer. It holds the request's wire form through all attempts, and then
 * owns the memory behind the caller's fovea_reply. A part has an exchange of its own, without a request. */
#ifndef FV_CLIENTS_C_EXCHANGE_H
#define FV_CLIENTS_C_EXCHANGE_H

#include <fovea/client.h>
#include <jansson.h>
#include <zmq.h>

#include "base/error.h"
#include "clients/c/region.h"
#include "clients/c/resolver.h"

enum { FV_ID_SIZE = 24 };

typedef struct fv_exchange {
    fovea_reply reply; /* comes first, so that fovea_reply_free can find the exchange */

    /* The request is kept until the exchange is finished, so that it can be sent again. */
    char id[FV_ID_SIZE];
    uint64_t serial;
    json_t *request;
    zmq_msg_t *payloads;
    size_t payload_count, payload_bytes, item_count;
    const char *stream, *model; /* they belong to `request` */
    int priority;
    double start_ms, deadline_ms;
    bool plan, parts;

    /* The state of its attempts. */
    struct fv_replica *replica; /* null unless it is in flight */
    char endpoint[FV_ADDRESS_SIZE];
    fv_shared_region *region;
    int failed_attempts;    /* those that ended with a lost connection or a failing server */
    bool cancelled;         /* by the caller, or by a newer request on its stream; it is not sent again */
    int64_t *rows_received; /* for each item, the rows that parts brought; null until a part comes */
    TAILQ_ENTRY(fv_exchange) by_age;
    TAILQ_ENTRY(fv_exchange) in_queue; /* its one queue: waiting, a replica's requests in flight, or done */

    /* The answer. */
    json_t *header;
    zmq_msg_t *frames; /* has room for one frame for each item */
    size_t frame_count;
    fovea_array *items;
} fv_exchange;

typedef TAILQ_HEAD(fv_exchanges, fv_exchange) fv_exchanges;

/* Checks the query against the server's limits, and copies it. fovea_reply_free frees an exchange. */
fovea_status fv_exchange_create(const fovea_query *query, uint64_t serial, const fovea_server_info *info,
                                fv_exchange **exchange, fovea_error *err);
/* Makes the exchange for one part of `whole`. Returns null if memory ran out. */
fv_exchange *fv_exchange_create_part(const fv_exchange *whole);

/* The header of the next attempt, with its region and the time left. The caller frees it. Returns null if
 * memory ran out. */
char *fv_exchange_header(fv_exchange *exchange, double now_ms);
/* Frees the request, once no attempt can follow. */
void fv_exchange_drop_request(fv_exchange *exchange);
/* Frees the answer and returns the region, as before another attempt. */
void fv_exchange_drop_answer(fv_exchange *exchange);

#endif
