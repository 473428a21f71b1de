/* Admission decides whether the server takes on a request now. It bounds the bytes of payloads and replies
 * that are held at once (queue_bytes) and each client's number of requests (max_pending), and it admits
 * nothing during a drain.
 *
 * Two rules keep a flood of small requests from starving a large one. A request displaces those of lower
 * priority if that makes room for it. And when a client that holds nothing is refused, the room that it needs
 * is kept free for its next attempt.
 *
 * Only the event loop calls this module. */
#ifndef FV_SERVER_CORE_ADMISSION_H
#define FV_SERVER_CORE_ADMISSION_H

#include "config/config.h"
#include "server/support/mailbox.h"

typedef struct fv_admission fv_admission;

/* What one client's admitted requests hold together. It starts zeroed, and only this module writes it. */
typedef struct fv_account {
    uint64_t bytes;
    size_t requests;
    LIST_HEAD(, fv_level) levels;
} fv_account;

/* What one request holds. Only this module writes it. */
typedef struct fv_ticket {
    struct fv_level *level; /* its client's requests of its priority */
    uint64_t payload_bytes, reply_bytes;
    bool admitted, displaceable, displaced;
    fv_callback on_displaced;
    LIST_ENTRY(fv_ticket) link;
} fv_ticket;

/* Null if memory ran out. */
fv_admission *fv_admission_create(const fv_config *config);
/* Accepts null. */
void fv_admission_free(fv_admission *admission);

/* Gives a new request a ticket that holds nothing yet. Fails with FOVEA_BUSY if this client may not begin
 * another request, whatever its size. A client can use only so many priorities at once, beyond which
 * *priority is changed to a neighbouring one. Without allow_priority, it is lowered to 0. `on_displaced` must
 * answer the request and stop its work, without freeing it. */
fovea_status fv_admission_enter(fv_admission *admission, fv_account *account, int *priority,
                                fv_callback on_displaced, fv_ticket *ticket, fovea_error *err);
/* Replaces a ticket's charges, which may displace other requests. The first success admits the request. After
 * FOVEA_BUSY or FOVEA_TOO_LARGE, the ticket holds no bytes. */
fovea_status fv_admission_charge(fv_admission *admission, fv_ticket *ticket, uint64_t payload_bytes,
                                 uint64_t reply_bytes, fovea_error *err);
/* Keeps a request from being displaced, because its answer is ready or has begun to leave. */
void fv_admission_settle(fv_ticket *ticket);
/* Settles the request too. */
void fv_admission_refund_payloads(fv_admission *admission, fv_ticket *ticket);
/* Gives back all that a ticket holds, at the end of its request. It need not have been admitted. */
void fv_admission_leave(fv_admission *admission, fv_ticket *ticket);
/* Call this before an account is freed. */
void fv_admission_forget(fv_admission *admission, const fv_account *account);

/* The FOVEA_BUSY that a request gets during a drain, and when it is displaced. */
extern const fovea_error fv_draining_error, fv_displaced_error;
/* The FOVEA_BUSY that a client gets when `bytes` do not fit now. */
fovea_status fv_fail_queue_full(uint64_t bytes, fovea_error *err);
/* Whether, since the last call, a request was refused because the queue was full, and not merely because its
 * client had its share. */
bool fv_admission_take_shortage(fv_admission *admission);

void fv_admission_start_draining(fv_admission *admission);
bool fv_admission_is_draining(const fv_admission *admission);
size_t fv_admission_requests(const fv_admission *admission);
uint64_t fv_admission_bytes(const fv_admission *admission);

#endif
