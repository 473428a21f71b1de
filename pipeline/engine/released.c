/* What programs that were built for release 0.1.0 rely on: its symbols, which take no sizes, and the layouts
 * of its structs. See base/abi.h. */
#include <fovea/fovea.h>

#include "base/abi.h"

enum {
    OPTIONS_SIZE = FV_SIZE_THROUGH(fovea_options, fault),
    REQUEST_SIZE = FV_SIZE_THROUGH(fovea_request, stream),
    ITEM_SIZE = FV_SIZE_THROUGH(fovea_item, range),
    STATS_SIZE = FV_SIZE_THROUGH(fovea_stats, compute_ms),
};

#define ASSERT_SIZE(size, released) _Static_assert((size) == (released), #size " differs from the release's")
#define ASSERT_OFFSET(type, member, released) \
    _Static_assert(offsetof(type, member) == (released), #type "." #member " has moved")

/* Structs that grow at their ends. */
ASSERT_SIZE(OPTIONS_SIZE, 176);
ASSERT_SIZE(REQUEST_SIZE, 104);
ASSERT_SIZE(ITEM_SIZE, 112);
ASSERT_SIZE(STATS_SIZE, 168);
ASSERT_OFFSET(fovea_job, decoded_bytes, 608);
ASSERT_OFFSET(fovea_part, bytes, 40);
ASSERT_OFFSET(fovea_info, released_options, 96);
ASSERT_SIZE(sizeof((fovea_info *)0)->released_options, OPTIONS_SIZE);
ASSERT_OFFSET(fovea_info, memory, 272);
ASSERT_OFFSET(fovea_info, options, 312);

/* Structs that never change. */
ASSERT_SIZE(sizeof(fovea_error), 512);
ASSERT_SIZE(sizeof(fovea_result), 608);
ASSERT_OFFSET(fovea_result, shape, 520);
ASSERT_OFFSET(fovea_result, bytes, 560);
ASSERT_OFFSET(fovea_result, frames, 592);
ASSERT_SIZE(sizeof(fovea_payload), 16);
ASSERT_SIZE(sizeof(fovea_layer_loss), 32);
ASSERT_SIZE(sizeof(fovea_timing), 32);
ASSERT_SIZE(sizeof(fovea_memory_plan), 40);

/* The calling convention returns a struct this large through a pointer to the caller's memory. */
typedef struct released_stats {
    uint64_t words[STATS_SIZE / sizeof(uint64_t)];
} released_stats;

FOVEA_API fovea_status fv_released_quantize(const fovea_options *options, const char *folder,
                                            fovea_error *err) FV_RELEASED_SYMBOL(fovea_quantize);
FOVEA_API fovea_status fv_released_open(const fovea_options *options, fovea_engine **engine, fovea_error *err)
    FV_RELEASED_SYMBOL(fovea_open);
FOVEA_API released_stats fv_released_statistics(fovea_engine *engine) FV_RELEASED_SYMBOL(fovea_statistics);
FOVEA_API fovea_status fv_released_embed(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                                         fovea_error *err) FV_RELEASED_SYMBOL(fovea_embed);
FOVEA_API fovea_status fv_released_plan(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                                        fovea_error *err) FV_RELEASED_SYMBOL(fovea_plan);

fovea_status fv_released_quantize(const fovea_options *options, const char *folder, fovea_error *err)
{
    return fovea_quantize_sized(options, OPTIONS_SIZE, folder, err);
}

fovea_status fv_released_open(const fovea_options *options, fovea_engine **engine, fovea_error *err)
{
    return fovea_open_sized(options, OPTIONS_SIZE, engine, err);
}

released_stats fv_released_statistics(fovea_engine *engine)
{
    released_stats theirs;
    fovea_statistics_sized(engine, (fovea_stats *)&theirs, sizeof theirs);
    return theirs;
}

fovea_status fv_released_embed(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                               fovea_error *err)
{
    return fovea_embed_sized(engine, request, REQUEST_SIZE, ITEM_SIZE, job, err);
}

fovea_status fv_released_plan(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                              fovea_error *err)
{
    return fovea_plan_sized(engine, request, REQUEST_SIZE, ITEM_SIZE, job, err);
}
