/* A request from its sending on, and then what stands behind its fovea_reply. */
#ifndef FV_CLIENTS_C_EXCHANGE_H
#define FV_CLIENTS_C_EXCHANGE_H

#include <fovea/client.h>
#include <jansson.h>
#include <zmq.h>

#include "base/error.h"
#include "clients/c/region.h"

enum { FV_ENDPOINT_SIZE = 128, FV_ID_SIZE = 24 };

typedef struct fv_exchange {
    fovea_reply reply; /* first, so that one pointer serves for both */

    /* The request, kept until it is settled so that it can be sent again. */
    char id[FV_ID_SIZE];
    uint64_t serial;
    json_t *request;
    zmq_msg_t *payloads;
    size_t payload_count, payload_bytes, item_count;
    const char *stream; /* belongs to `request` */
    int priority;
    double start_ms, deadline_ms;
    bool plan, parts;

    /* Its course. */
    struct fv_replica *replica; /* null unless it is in flight */
    char endpoint[FV_ENDPOINT_SIZE];
    fv_shared_region *region;
    int failed_attempts;       /* attempts that ended with a dead or failing server */
    bool last_attempt; /* it was cancelled or superseded */
    int64_t *rows_had; /* for each item, the rows that parts brought; null until one does */
    TAILQ_ENTRY(fv_exchange) by_age, place;

    /* The answer. */
    json_t *header;
    zmq_msg_t *frames; /* room for one per item */
    size_t frame_count;
    fovea_array *items;
} fv_exchange;

typedef TAILQ_HEAD(fv_exchanges, fv_exchange) fv_exchanges;

/* ---- exchange.c ---- */

/* Checks the query against the server's limits, and copies it. fovea_reply_free frees an exchange. */
fovea_status fv_exchange_create(const fovea_query *query, uint64_t serial, const fovea_server_info *info,
                                fv_exchange **exchange, fovea_error *err);
/* What stands behind one part of `whole`; null if memory ran out. */
fv_exchange *fv_exchange_create_part(const fv_exchange *whole);
/* The header of the next attempt, from malloc; null if memory ran out. */
char *fv_exchange_header(fv_exchange *exchange, double now_ms);
void fv_exchange_drop_request(fv_exchange *exchange);
void fv_exchange_drop_answer(fv_exchange *exchange);

/* ---- answer.c ---- */

/* These fill `reply` from the header and the frames. What breaks the protocol is marked `malformed`. */
void fv_exchange_decode(fv_exchange *exchange);
void fv_exchange_decode_part(fv_exchange *part, fv_exchange *whole);

/* The strings belong to `header`. */
fovea_status fv_info_decode(const json_t *header, fovea_server_info *info, fovea_error *err);

#endif
