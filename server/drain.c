#include "server/drain.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/signals.h"

enum { QUIET_MS = 50 }; /* how long no request must have come before the socket is closed */

/* Closing a socket that has unread requests would reset the connection, and lose the replies that the kernel
 * still holds. So requests are read and refused until they pause. Halfway through, reading ends in any case,
 * so that a client which never pauses still lets the last refusals leave. */
static void flush(fv_event_loop *loop, fv_peers *peers, const fv_api *api)
{
    const double start_ms = fv_now_ms();
    double now, heard_ms = start_ms;
    while ((now = fv_now_ms()) < start_ms + FV_DRAIN_FLUSH_MS) {
        if (fv_event_loop_step(loop, 1, now < start_ms + FV_DRAIN_FLUSH_MS / 2.0))
            heard_ms = now;
        else if (fv_peers_flushed(peers) && fv_api_flushed(api) &&
                 ((!fv_peers_count(peers) && !api) || now > heard_ms + QUIET_MS))
            return;
    }
}

void fv_drain(fv_event_loop *loop, fv_core *core, fv_peers *peers, fv_api *api, double timeout_ms)
{
    fv_core_start_draining(core);
    fv_api_start_draining(api);
    fv_log(FV_LOG_INFO, "stopping, with %zu requests to finish", fv_core_admitted(core));
    const double deadline_ms = fv_now_ms() + timeout_ms;
    while (fv_core_admitted(core) && fv_signals_stop_count() < 2 && !fv_event_loop_failure(loop) &&
           fv_now_ms() < deadline_ms)
        fv_event_loop_step(loop, FV_TICK_MS, true);

    const fovea_error late = {FOVEA_CANCELLED, "the server stopped before this request was done"};
    const fovea_error *failure = fv_event_loop_failure(loop);
    if (fv_core_admitted(core))
        fv_log(FV_LOG_WARNING, "giving up on %zu requests", fv_core_admitted(core));
    fv_core_abandon(core, failure ? failure : &late);

    flush(loop, peers, api);
}
