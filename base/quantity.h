/* What a number measures and which values it may take. Settings, flags and request fields all say it so. */
#ifndef FV_BASE_QUANTITY_H
#define FV_BASE_QUANTITY_H

#include "base/common.h"

typedef enum fv_quantity {
    FV_WHOLE, /* this and the next two are whole numbers */
    FV_PIXELS,
    FV_BYTES,
    FV_RATE,
    FV_MILLISECONDS,
    FV_SECONDS,
} fv_quantity;

/* As an upper bound, this means none. It is the last integer that a double counts exactly. */
#define FV_UNBOUNDED 0x1p53

typedef struct fv_interval {
    fv_quantity quantity;
    double low, high;
    bool above_low; /* `low` itself is not allowed */
} fv_interval;

static inline bool fv_is_whole(fv_quantity quantity)
{
    return quantity <= FV_BYTES;
}

static inline bool fv_is_within(const fv_interval *allowed, double value)
{
    return (allowed->above_low ? value > allowed->low : value >= allowed->low) && value <= allowed->high;
}

#endif
