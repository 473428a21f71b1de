#include "server/event_loop.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "server/signals.h"

enum {
    REQUESTS_PER_STEP = 16, /* so that a flood of requests cannot delay the answers to finished jobs */
    IDLE_MS = 3000,         /* after the last request, until the heap's free pages go back to the system */
};

struct fv_event_loop {
    fv_event_loop_setup setup;
    double next_tick_ms, trimmed_ms;
    bool failed;
    fovea_error failure;
};

fv_event_loop *fv_event_loop_create(const fv_event_loop_setup *setup)
{
    fv_event_loop *loop = malloc(sizeof *loop);
    if (loop)
        *loop = (fv_event_loop){.setup = *setup};
    return loop;
}

void fv_event_loop_free(fv_event_loop *loop)
{
    free(loop);
}

/* Payloads and decoders leave holes in the heap, which free() alone does not give back. */
static void trim_heap_if_idle(fv_event_loop *loop, double now)
{
    const double ended_ms = fv_core_last_ended_ms(loop->setup.core);
    if (ended_ms <= loop->trimmed_ms || now < ended_ms + IDLE_MS)
        return;
    loop->trimmed_ms = now;
    malloc_trim(0);
}

static void tick_if_due(fv_event_loop *loop)
{
    const fv_event_loop_setup *setup = &loop->setup;
    const double now = fv_now_ms();
    if (now < loop->next_tick_ms)
        return;
    loop->next_tick_ms = now + FV_TICK_MS;
    loop->failed = fovea_health(setup->models->at->engine, &loop->failure) != FOVEA_OK;
    fv_health_pages_report(setup->health, loop->failed);
    for (size_t i = 0; i < setup->models->count; i++)
        fv_metrics_read_engine(setup->metrics, i, setup->models->at[i].engine);
    const bool short_of_room = fv_core_take_shortage(setup->core);
    fv_peers_evict_stalled(fv_router_peers(setup->router), short_of_room);
    if (short_of_room)
        fv_api_evict_stalled(setup->api);
    fv_array_store_maintain(setup->store);
    trim_heap_if_idle(loop, now);
}

bool fv_event_loop_step(fv_event_loop *loop, long wait_ms, bool reading)
{
    const fv_event_loop_setup *setup = &loop->setup;
    enum { MAILBOX, REGIONS, API };
    struct pollfd sources[] = {
        [MAILBOX] = {.fd = fv_mailbox_fd(setup->mailbox)},
        [REGIONS] = {.fd = setup->regions ? fv_regions_fd(setup->regions) : -1},
        [API] = {.fd = fv_api_fd(setup->api)},
    };
    const double expiry_ms = fv_core_expire(setup->core), until_expiry_ms = ceil(expiry_ms - fv_now_ms());
    wait_ms = fv_api_wait_ms(setup->api, (long)FV_CLAMP(until_expiry_ms, 0, (double)wait_ms));
    const bool has_requests = fv_router_poll(setup->router, sources, FV_COUNT(sources), wait_ms, reading);

    if (sources[MAILBOX].revents)
        fv_mailbox_run(setup->mailbox);
    if (sources[REGIONS].revents)
        fv_regions_serve(setup->regions);
    fv_message message;
    for (int i = 0; has_requests && i < REQUESTS_PER_STEP && fv_router_receive(setup->router, &message); i++)
        fv_zmq_service_handle(setup->zmq, &message);
    const bool had_http = fv_api_serve(setup->api); /* last, so that the answers of this step leave at once */

    tick_if_due(loop);
    if (fv_signals_take_reload()) {
        fv_router_reload_keys(setup->router);
        fv_api_reload_keys(setup->api);
    }
    fv_core_update_gauges(setup->core);
    return has_requests || had_http;
}

const fovea_error *fv_event_loop_failure(const fv_event_loop *loop)
{
    return loop->failed ? &loop->failure : NULL;
}
