/* The bytes of payloads and replies that the server holds at once. */
#ifndef FV_SERVER_CORE_ADMISSION_H
#define FV_SERVER_CORE_ADMISSION_H

#include "base/common.h"

typedef struct fv_budget {
    uint64_t limit, held;
} fv_budget;

/* Charges `bytes` to the budget and to one client's `share`, if they fit. A client may always have one
 * request that fits; beyond that, no more than it leaves free. So no few clients can take everything, whether
 * they flood the server or stop reading. */
static inline bool fv_budget_take(fv_budget *budget, uint64_t *share, uint64_t bytes)
{
    const uint64_t available = budget->limit - budget->held;
    if (bytes > available || (*share && *share + bytes > available - bytes))
        return false;
    budget->held += bytes;
    *share += bytes;
    return true;
}

static inline void fv_budget_give(fv_budget *budget, uint64_t *share, uint64_t bytes)
{
    budget->held -= bytes;
    *share -= bytes;
}

#endif
