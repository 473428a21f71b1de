#include "server/core/admission.h"

#include <inttypes.h>
#include <stdlib.h>

struct fv_admission {
    uint64_t limit, bytes;
    size_t max_pending, requests;
    bool draining;
};

fv_admission *fv_admission_create(const fv_config *config)
{
    fv_admission *admission = malloc(sizeof *admission);
    if (admission)
        *admission = (fv_admission){.limit = (uint64_t)config->queue_bytes,
                                    .max_pending = (size_t)config->max_pending};
    return admission;
}

void fv_admission_free(fv_admission *admission)
{
    free(admission);
}

fovea_status fv_admission_check(const fv_admission *admission, const fv_account *account, fovea_error *err)
{
    if (admission->draining)
        return fv_fail(err, FOVEA_BUSY, "the server is shutting down");
    if (account->requests >= admission->max_pending)
        return fv_fail(err, FOVEA_BUSY, "this connection has %zu requests in the server (max_pending)",
                       account->requests);
    return FOVEA_OK;
}

fovea_status fv_fail_queue_full(uint64_t bytes, fovea_error *err)
{
    return fv_fail(err, FOVEA_BUSY,
                   "the queue (queue_bytes) has no room now for %" PRIu64 " more bytes from this client",
                   bytes);
}

/* A client that holds nothing may have any request that fits. Beyond that, it may hold no more than it leaves
 * free. So a few clients cannot take everything, whether they flood the server or stop reading. */
static bool has_room(const fv_admission *admission, const fv_account *account, uint64_t bytes)
{
    const uint64_t available = admission->limit - admission->bytes;
    return bytes <= available && (!account->bytes || account->bytes + bytes <= available - bytes);
}

static void refund(fv_admission *admission, fv_account *account, uint64_t *charge)
{
    admission->bytes -= *charge;
    account->bytes -= *charge;
    *charge = 0;
}

fovea_status fv_admission_charge(fv_admission *admission, fv_ticket *ticket, uint64_t payload_bytes,
                                 uint64_t reply_bytes, fovea_error *err)
{
    fv_account *account = ticket->account;
    const uint64_t bytes = payload_bytes + reply_bytes;
    refund(admission, account, &ticket->payload_bytes);
    refund(admission, account, &ticket->reply_bytes);
    if (bytes > admission->limit)
        return fv_fail(
            err, FOVEA_TOO_LARGE,
            "the payloads and the reply need %" PRIu64 " bytes, over the limit of %" PRIu64
            " (queue_bytes); send fewer items at once, or ask for fewer pixels or a narrower dtype",
            bytes, admission->limit);
    if (!has_room(admission, account, bytes))
        return fv_fail_queue_full(bytes, err);

    admission->bytes += bytes;
    account->bytes += bytes;
    ticket->payload_bytes = payload_bytes;
    ticket->reply_bytes = reply_bytes;
    if (!ticket->admitted) {
        ticket->admitted = true;
        account->requests++;
        admission->requests++;
    }
    return FOVEA_OK;
}

void fv_admission_refund_payloads(fv_admission *admission, fv_ticket *ticket)
{
    refund(admission, ticket->account, &ticket->payload_bytes);
}

void fv_admission_leave(fv_admission *admission, fv_ticket *ticket)
{
    refund(admission, ticket->account, &ticket->payload_bytes);
    refund(admission, ticket->account, &ticket->reply_bytes);
    if (ticket->admitted) {
        ticket->account->requests--;
        admission->requests--;
    }
}

void fv_admission_start_draining(fv_admission *admission)
{
    admission->draining = true;
}

bool fv_admission_is_draining(const fv_admission *admission)
{
    return admission->draining;
}

size_t fv_admission_requests(const fv_admission *admission)
{
    return admission->requests;
}

uint64_t fv_admission_bytes(const fv_admission *admission)
{
    return admission->bytes;
}
