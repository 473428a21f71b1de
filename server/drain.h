/* The drain, by which the server stops without leaving a request unanswered. */
#ifndef FV_SERVER_DRAIN_H
#define FV_SERVER_DRAIN_H

#include "server/event_loop.h"

enum { FV_DRAIN_FLUSH_MS = 1000 }; /* the longest wait for the last replies to leave */

/* Runs the event loop until the admitted requests are finished, while new ones are answered with `busy`. It
 * gives up after `timeout_ms`, at a second signal, or if the device fails, and then answers the rest with an
 * error. Last, it gives the replies a moment to leave. */
void fv_drain(fv_event_loop *loop, fv_core *core, fv_peers *peers, fv_api *api, double timeout_ms);

#endif
