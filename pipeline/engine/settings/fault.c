#include "pipeline/engine/settings/fault.h"

#include <stdlib.h>
#include <string.h>

fovea_status fv_fault_arm(fv_fault *fault, const char *text, fovea_error *err)
{
    static const char *const prefixes[] = {
        [FV_FAULT_ALLOC] = "alloc:", [FV_FAULT_DEVICE] = "device:", [FV_FAULT_HANG] = "hang:"};
    if (!text || !*text)
        return FOVEA_OK;
    for (fv_fault_kind kind = FV_FAULT_ALLOC; kind <= FV_FAULT_HANG; kind++) {
        const size_t length = strlen(prefixes[kind]);
        if (strncmp(text, prefixes[kind], length) != 0)
            continue;
        char *end;
        fault->period = strtol(text + length, &end, 10);
        if (fault->period < 1 || *end)
            break;
        fault->kind = kind;
        return FOVEA_OK;
    }
    return fv_fail(err, FOVEA_BAD_REQUEST,
                   "fault is \"%.64s\": expected alloc:N, device:N or hang:N, from 1 up", text);
}
