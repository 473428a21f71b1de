/* Takes each request from its submission to its one final reply: it sends the request to a replica, reads the
 * answer, and retries or gives up as docs/retries.md describes.
 *
 *     waiting <-> in flight at a replica -> done        A waiting request may also fail without being sent.
 */
#ifndef FV_CLIENTS_C_SCHEDULER_H
#define FV_CLIENTS_C_SCHEDULER_H

#include "clients/c/fleet.h"

typedef struct fv_scheduler fv_scheduler;

/* Both arguments must outlive it. Returns null if memory ran out. */
fv_scheduler *fv_scheduler_create(fv_fleet *fleet, const fv_retry_policy *policy);
/* Frees every exchange that has not been taken. The fleet can then only be closed. Accepts null. */
void fv_scheduler_free(fv_scheduler *scheduler);

/* Takes over the exchange, and sends it at once if a replica has room. */
void fv_scheduler_submit(fv_scheduler *scheduler, fv_exchange *exchange);
void fv_scheduler_cancel(fv_scheduler *scheduler, uint64_t tag);

/* Does all that needs no waiting: it reads answers, tends the fleet, applies time-outs and sends. Returns
 * when there will be more to do even if no message comes. */
double fv_scheduler_advance(fv_scheduler *scheduler);

bool fv_scheduler_has_reply(const fv_scheduler *scheduler);
/* Hands over the oldest part or final reply. Returns null if there is none. */
fovea_reply *fv_scheduler_take_reply(fv_scheduler *scheduler);

#endif
