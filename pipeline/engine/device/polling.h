/* Waiting without sleeping. A thread that sleeps takes 20 to 100 microseconds to wake, which is much beside
 * the third of a millisecond that a GPU needs for one text. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_POLLING_H
#define FV_PIPELINE_ENGINE_DEVICE_POLLING_H

#include <sched.h>

#include "base/clock.h"

enum { FV_POLL_MS = 1 };

/* Ends after FV_POLL_MS at the latest, so a wait that sleeps must follow. */
#define FV_POLL_WHILE(condition)                                                             \
    for (const double until = fv_now_ms() + FV_POLL_MS; (condition) && fv_now_ms() < until;) \
    sched_yield()

#endif
