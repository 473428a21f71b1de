/* Admission decides whether the server takes on a request now. It bounds the bytes of payloads and replies
 * that are held at once (queue_bytes) and each client's number of requests (max_pending), and it admits
 * nothing during a drain. Only the event loop calls this module. */
#ifndef FV_SERVER_CORE_ADMISSION_H
#define FV_SERVER_CORE_ADMISSION_H

#include "config/config.h"

typedef struct fv_admission fv_admission;

/* What one client's admitted requests hold together. It starts zeroed, and only this module writes it. */
typedef struct fv_account {
    uint64_t bytes;
    size_t requests;
} fv_account;

/* What one request holds. It starts with only `account` set, and only this module writes the rest. */
typedef struct fv_ticket {
    fv_account *account;
    uint64_t payload_bytes, reply_bytes;
    bool admitted;
} fv_ticket;

/* Null if memory ran out. */
fv_admission *fv_admission_create(const fv_config *config);
/* Accepts null. */
void fv_admission_free(fv_admission *admission);

/* Fails with FOVEA_BUSY if this client may not begin another request, whatever its size. */
fovea_status fv_admission_check(const fv_admission *admission, const fv_account *account, fovea_error *err);
/* Replaces a ticket's charges. The first success admits the request. After FOVEA_BUSY or FOVEA_TOO_LARGE, the
 * ticket holds no bytes. */
fovea_status fv_admission_charge(fv_admission *admission, fv_ticket *ticket, uint64_t payload_bytes,
                                 uint64_t reply_bytes, fovea_error *err);
void fv_admission_refund_payloads(fv_admission *admission, fv_ticket *ticket);
/* Gives back all that a ticket holds, at the end of its request. It need not have been admitted. */
void fv_admission_leave(fv_admission *admission, fv_ticket *ticket);

/* The FOVEA_BUSY that a client gets when `bytes` do not fit now. */
fovea_status fv_fail_queue_full(uint64_t bytes, fovea_error *err);

void fv_admission_start_draining(fv_admission *admission);
bool fv_admission_is_draining(const fv_admission *admission);
size_t fv_admission_requests(const fv_admission *admission);
uint64_t fv_admission_bytes(const fv_admission *admission);

#endif
