/* Takes each request from its submission to its one final reply: it sends the request to a replica, reads the
 * answer, and retries or gives up as docs/retries.md describes.
 *
 *     waiting <-> in flight at a replica -> done        A waiting request may also fail without being sent.
 */
#ifndef FV_CLIENTS_C_SENDER_H
#define FV_CLIENTS_C_SENDER_H

#include "clients/c/fleet.h"

typedef struct fv_sender fv_sender;

/* Both arguments must outlive it. Returns null if memory ran out. */
fv_sender *fv_sender_create(fv_fleet *fleet, const fv_retry_policy *policy);
/* Frees every exchange that has not been taken. The fleet can then only be closed. Accepts null. */
void fv_sender_free(fv_sender *sender);

/* Takes over the exchange, and sends it at once if a replica has room. */
void fv_sender_submit(fv_sender *sender, fv_exchange *exchange);
void fv_sender_cancel(fv_sender *sender, uint64_t tag);

/* Does all that needs no waiting: it reads answers, tends the fleet, applies time-outs and sends. Returns
 * when there will be more to do even if no message comes. */
double fv_sender_advance(fv_sender *sender);

bool fv_sender_has_reply(const fv_sender *sender);
/* Hands over the oldest part or final reply. Returns null if there is none. */
fovea_reply *fv_sender_take_reply(fv_sender *sender);

#endif
