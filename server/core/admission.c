#include "server/core/admission.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    MAX_LEVELS = 64,      /* of one client; the engine's time for each segment grows with their number */
    KEEP_ROOM_MS = 10000, /* twice the longest retry_after_ms */
    FULL_SHARE = 8,       /* the queue counts as full when less than this fraction of it is free */
};

/* One client's requests of one priority. */
typedef struct fv_level {
    fv_account *account;
    int priority;
    size_t tickets;
    LIST_HEAD(, fv_ticket) displaceable; /* newest first */
    uint64_t displaceable_bytes;
    LIST_ENTRY(fv_level) of_account, of_all;
} fv_level;

/* Room that is kept for a refused request to come again. */
typedef struct kept_room {
    const fv_account *account;
    uint64_t bytes;
    int priority;
    double until_ms;
} kept_room;

struct fv_admission {
    /* A displaced request keeps its memory until the engine or a worker lets go of it, a moment later. For
     * that moment, `bytes` may exceed the limit by `displaced_bytes`, which it includes. */
    uint64_t limit, bytes, displaced_bytes;
    size_t max_pending, requests;
    LIST_HEAD(, fv_level) levels;
    kept_room kept;
    bool allow_priority, draining, shortage;
};

const fovea_error fv_draining_error = {FOVEA_BUSY, "the server is shutting down"};
const fovea_error fv_displaced_error = {
    FOVEA_BUSY, "a request of higher priority needed this one's room in the queue (queue_bytes)"};

fv_admission *fv_admission_create(const fv_config *config)
{
    fv_admission *admission = malloc(sizeof *admission);
    if (admission)
        *admission = (fv_admission){.limit = (uint64_t)config->queue_bytes,
                                    .max_pending = (size_t)config->max_pending,
                                    .allow_priority = config->allow_priority};
    return admission;
}

void fv_admission_free(fv_admission *admission)
{
    free(admission);
}

/* ---- Tickets ---- */

/* The level for a priority. If the client has too many, it is the nearest below, or else the lowest. Null if
 * a new one is needed. */
static fv_level *find_level(const fv_account *account, int priority)
{
    fv_level *level, *below = NULL, *lowest = NULL;
    int count = 0;
    LIST_FOREACH (level, &account->levels, of_account) {
        if (level->priority == priority)
            return level;
        if (level->priority < priority && (!below || level->priority > below->priority))
            below = level;
        if (!lowest || level->priority < lowest->priority)
            lowest = level;
        count++;
    }
    return count < MAX_LEVELS ? NULL : below ? below : lowest;
}

fovea_status fv_admission_enter(fv_admission *admission, fv_account *account, int *priority,
                                fv_callback on_displaced, fv_ticket *ticket, fovea_error *err)
{
    if (admission->draining)
        return fv_fail(err, FOVEA_BUSY, "%s", fv_draining_error.message);
    if (account->requests >= admission->max_pending)
        return fv_fail(err, FOVEA_BUSY, "this connection has %zu requests in the server (max_pending)",
                       account->requests);
    if (!admission->allow_priority)
        *priority = FV_MIN(*priority, 0);
    fv_level *level = find_level(account, *priority);
    if (!level) {
        if (!(level = malloc(sizeof *level)))
            return fv_fail_memory(err);
        *level = (fv_level){.account = account, .priority = *priority};
        LIST_INSERT_HEAD(&account->levels, level, of_account);
        LIST_INSERT_HEAD(&admission->levels, level, of_all);
    }
    level->tickets++;
    *priority = level->priority;
    *ticket = (fv_ticket){.level = level, .on_displaced = on_displaced};
    return FOVEA_OK;
}

static uint64_t bytes_held(const fv_ticket *ticket)
{
    return ticket->payload_bytes + ticket->reply_bytes;
}

void fv_admission_settle(fv_ticket *ticket)
{
    if (!ticket->displaceable)
        return;
    ticket->displaceable = false;
    ticket->level->displaceable_bytes -= bytes_held(ticket);
    LIST_REMOVE(ticket, link);
}

static void refund(fv_admission *admission, fv_ticket *ticket, uint64_t *charge)
{
    fv_admission_settle(ticket);
    *(ticket->displaced ? &admission->displaced_bytes : &ticket->level->account->bytes) -= *charge;
    admission->bytes -= *charge;
    *charge = 0;
}

void fv_admission_refund_payloads(fv_admission *admission, fv_ticket *ticket)
{
    refund(admission, ticket, &ticket->payload_bytes);
}

void fv_admission_leave(fv_admission *admission, fv_ticket *ticket)
{
    fv_level *level = ticket->level;
    refund(admission, ticket, &ticket->payload_bytes);
    refund(admission, ticket, &ticket->reply_bytes);
    if (ticket->admitted) {
        level->account->requests--;
        admission->requests--;
    }
    if (--level->tickets)
        return;
    LIST_REMOVE(level, of_account);
    LIST_REMOVE(level, of_all);
    free(level);
}

/* ---- Room ---- */

static bool is_keeping_room(const fv_admission *admission)
{
    return admission->kept.account && fv_now_ms() < admission->kept.until_ms;
}

/* Room is kept for one request at a time: the most urgent, and of those the largest. */
static void keep_room(fv_admission *admission, const fv_level *level, uint64_t bytes)
{
    const kept_room *kept = &admission->kept;
    if (!is_keeping_room(admission) || level->priority > kept->priority ||
        (level->priority == kept->priority && bytes >= kept->bytes))
        admission->kept = (kept_room){level->account, bytes, level->priority, fv_now_ms() + KEEP_ROOM_MS};
}

void fv_admission_forget(fv_admission *admission, const fv_account *account)
{
    if (admission->kept.account == account)
        admission->kept = (kept_room){0};
}

/* Whether `bytes` more would fit if all clients held `in_all`, and this one `own`. A client that holds
 * nothing may have any request that fits. Beyond that, it may hold no more than it leaves free, apart from
 * the room that is kept. So a few clients cannot take everything, whether they flood the server or stop
 * reading. */
static bool fits(const fv_admission *admission, const fv_level *level, uint64_t bytes, uint64_t in_all,
                 uint64_t own)
{
    const kept_room *kept = &admission->kept;
    if (!own)
        return in_all + bytes <= admission->limit;
    const bool yields =
        is_keeping_room(admission) && kept->account != level->account && kept->priority >= level->priority;
    return in_all + bytes + (own + bytes) + (yields ? kept->bytes : 0) <= admission->limit;
}

/* Whether there are requests of lower priority, and the bytes would fit without them. */
static bool can_displace(const fv_admission *admission, const fv_level *level, uint64_t bytes)
{
    uint64_t lower = 0, own_lower = 0;
    const fv_level *other;
    LIST_FOREACH (other, &admission->levels, of_all) {
        const uint64_t yielded = other->priority < level->priority ? other->displaceable_bytes : 0;
        lower += yielded;
        own_lower += other->account == level->account ? yielded : 0;
    }
    return lower && fits(admission, level, bytes, admission->bytes - admission->displaced_bytes - lower,
                         level->account->bytes - own_lower);
}

/* Of the lowest priority, the newest request of the client that holds most. It has had the least work done.
 */
static fv_ticket *next_to_displace(const fv_admission *admission, int priority)
{
    const fv_level *level, *best = NULL;
    LIST_FOREACH (level, &admission->levels, of_all) {
        if (level->priority >= priority || LIST_EMPTY(&level->displaceable))
            continue;
        if (!best || level->priority < best->priority ||
            (level->priority == best->priority && level->displaceable_bytes > best->displaceable_bytes))
            best = level;
    }
    return best ? LIST_FIRST(&best->displaceable) : NULL;
}

static void displace(fv_admission *admission, fv_ticket *ticket)
{
    fv_admission_settle(ticket);
    ticket->displaced = true;
    ticket->level->account->bytes -= bytes_held(ticket);
    admission->displaced_bytes += bytes_held(ticket);
    ticket->on_displaced.run(ticket->on_displaced.subject);
}

static bool make_room(fv_admission *admission, const fv_level *level, uint64_t bytes)
{
    const fv_account *account = level->account;
    if (fits(admission, level, bytes, admission->bytes, account->bytes))
        return true;
    if (!can_displace(admission, level, bytes))
        return false;
    while (!fits(admission, level, bytes, admission->bytes - admission->displaced_bytes, account->bytes)) {
        fv_ticket *ticket = next_to_displace(admission, level->priority);
        if (!ticket)
            return false; /* an answer revealed that a client had left, which settled its requests */
        displace(admission, ticket);
    }
    return true;
}

fovea_status fv_fail_queue_full(uint64_t bytes, fovea_error *err)
{
    return fv_fail(err, FOVEA_BUSY,
                   "the queue (queue_bytes) has no room now for %" PRIu64 " more bytes from this client",
                   bytes);
}

fovea_status fv_admission_charge(fv_admission *admission, fv_ticket *ticket, uint64_t payload_bytes,
                                 uint64_t reply_bytes, fovea_error *err)
{
    fv_level *level = ticket->level;
    fv_account *account = level->account;
    const uint64_t bytes = payload_bytes + reply_bytes;
    refund(admission, ticket, &ticket->payload_bytes);
    refund(admission, ticket, &ticket->reply_bytes);
    if (bytes > admission->limit)
        return fv_fail(
            err, FOVEA_TOO_LARGE,
            "the payloads and the reply need %" PRIu64 " bytes, over the limit of %" PRIu64
            " (queue_bytes); send fewer items at once, or ask for fewer pixels or a narrower dtype",
            bytes, admission->limit);
    if (!make_room(admission, level, bytes)) {
        if (!account->bytes)
            keep_room(admission, level, bytes);
        admission->shortage |=
            !account->bytes || admission->bytes > admission->limit - admission->limit / FULL_SHARE;
        return fv_fail_queue_full(bytes, err);
    }
    if (bytes >= admission->kept.bytes)
        fv_admission_forget(admission, account);

    admission->bytes += bytes;
    account->bytes += bytes;
    level->displaceable_bytes += bytes;
    LIST_INSERT_HEAD(&level->displaceable, ticket, link);
    ticket->displaceable = true;
    ticket->payload_bytes = payload_bytes;
    ticket->reply_bytes = reply_bytes;
    if (!ticket->admitted) {
        ticket->admitted = true;
        account->requests++;
        admission->requests++;
    }
    return FOVEA_OK;
}

/* ---- The queue as a whole ---- */

bool fv_admission_take_shortage(fv_admission *admission)
{
    const bool shortage = admission->shortage;
    admission->shortage = false;
    return shortage;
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
