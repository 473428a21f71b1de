#include "server/event_loop.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/signals.h"

enum { REQUESTS_PER_STEP = 16 }; /* so that a flood of requests cannot delay the answers to finished jobs */

struct fv_event_loop {
    fv_event_loop_setup setup;
    double next_tick_ms;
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

static void tick_if_due(fv_event_loop *loop)
{
    const fv_event_loop_setup *setup = &loop->setup;
    const double now = fv_now_ms();
    if (now < loop->next_tick_ms)
        return;
    loop->next_tick_ms = now + FV_TICK_MS;
    loop->failed = fovea_health(setup->engine, &loop->failure) != FOVEA_OK;
    fv_health_pages_set_failed(setup->health, loop->failed);
    fv_metrics_read_engine(setup->metrics, setup->engine);
    fv_peers_evict_stalled(fv_router_peers(setup->router));
    fv_array_store_maintain(setup->store);
}

bool fv_event_loop_step(fv_event_loop *loop, long wait_ms, bool reading)
{
    const fv_event_loop_setup *setup = &loop->setup;
    enum { MAILBOX, REGIONS };
    struct pollfd sources[] = {
        [MAILBOX] = {.fd = fv_mailbox_fd(setup->mailbox)},
        [REGIONS] = {.fd = setup->regions ? fv_regions_fd(setup->regions) : -1},
    };
    const bool has_requests = fv_router_poll(setup->router, sources, FV_COUNT(sources), wait_ms, reading);

    if (sources[MAILBOX].revents)
        fv_mailbox_run(setup->mailbox);
    if (sources[REGIONS].revents)
        fv_regions_serve(setup->regions);
    fv_message message;
    for (int i = 0; has_requests && i < REQUESTS_PER_STEP && fv_router_receive(setup->router, &message); i++)
        fv_core_handle(setup->core, &message);

    tick_if_due(loop);
    if (fv_signals_take_reload())
        fv_router_reload_keys(setup->router);
    fv_core_update_gauges(setup->core);
    return has_requests;
}

const fovea_error *fv_event_loop_failure(const fv_event_loop *loop)
{
    return loop->failed ? &loop->failure : NULL;
}
