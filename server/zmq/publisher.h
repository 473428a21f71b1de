/* A PUB socket under the server's rules of access, for `fovea watch`. */
#ifndef FV_SERVER_ZMQ_PUBLISHER_H
#define FV_SERVER_ZMQ_PUBLISHER_H

#include "config/config.h"

typedef struct fv_publisher fv_publisher;

/* Uses `bind`, `curve_key`, `curve_clients` and `insecure`. A subscriber that is `backlog` messages behind
 * misses the next ones. The caller closes *publisher even after a failure. */
fovea_status fv_publisher_open(const fv_config *config, int backlog, fv_publisher **publisher,
                               fovea_error *err);
/* Accepts null. */
void fv_publisher_close(fv_publisher *publisher);

/* As it was bound, with the port that was picked. */
const char *fv_publisher_endpoint(const fv_publisher *publisher);

/* Admits and refuses subscribers, waiting up to `wait_ms` for one. One thread calls it, again and again. */
void fv_publisher_serve(fv_publisher *publisher, long wait_ms);

/* Copies one message to its subscribers, from any thread, and never waits for them. */
void fv_publisher_send(fv_publisher *publisher, const fovea_payload *frames, size_t count);

#endif
