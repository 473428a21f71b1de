/* A request's header, after one byte that gives the number of payloads, and the layouts of raw frames. */
#include <math.h>

#include "pipeline/media/raw.h"
#include "protocol/parse.h"
#include "tests/fuzz/support.h"

enum { MAX_ITEMS = 100, RAW_BYTES = 48 };

static const fovea_payload payloads[UINT8_MAX];

static void describe_raw(const fovea_item *item)
{
    static const uint8_t frame[RAW_BYTES];
    const fv_raw_layout layout = {.format = item->format,
                                  .width = item->width,
                                  .height = item->height,
                                  .stride = item->stride,
                                  .matrix = item->matrix,
                                  .range = item->range};
    fv_pixels pixels;
    fovea_error err;
    if (fuzz_succeeded(fv_raw_describe(&layout, frame, sizeof frame, &pixels, &err), &err))
        fuzz_touch(pixels.plane[0], pixels.stride[0] * (size_t)pixels.height);
}

static void check(const fv_wire_request *request, size_t payload_count)
{
    size_t next = 0;
    for (const fovea_item *item = request->embed.items; next < payload_count; item++) {
        assert(item->payloads == &payloads[next] && item->payload_count > 0);
        next += item->payload_count;
        for (size_t i = 0; item->timestamps && i < item->payload_count; i++)
            assert(isfinite(2 * item->timestamps[i]));
        if (item->format)
            describe_raw(item);
    }
    assert(next == payload_count && request->embed.item_count <= MAX_ITEMS);
    assert(request->op < FV_OP_COUNT && request->embed.dtype <= FOVEA_BINARY);
    assert((request->op == FV_OP_CANCEL) == (request->target != NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (!bytes)
        return 0;
    fv_wire_request request;
    fovea_error err;
    if (fuzz_succeeded(fv_wire_request_parse(&request, data + 1, bytes - 1,
                                             (fv_payload_list){payloads, data[0]}, MAX_ITEMS, &err),
                       &err))
        check(&request, data[0]);
    fv_wire_request_free(&request);
    return 0;
}
