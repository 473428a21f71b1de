#ifndef FV_BASE_THROTTLE_H
#define FV_BASE_THROTTLE_H

#include <stdbool.h>

#include "base/clock.h"

/* Spaces out the warnings of a trouble that recurs many times a second. *warned_ms starts at zero. */
static inline bool fv_is_time_to_warn(double *warned_ms)
{
    const double interval_ms = 10000;
    if (*warned_ms > 0 && fv_now_ms() < *warned_ms + interval_ms)
        return false;
    *warned_ms = fv_now_ms();
    return true;
}

#endif
