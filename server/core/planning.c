#include "server/core/planning.h"

#include "base/error.h"
#include "pipeline/media/signature.h"

enum { QUICK_PAYLOADS = 32, QUICK_BYTES = 4 << 20 };

static bool is_jpeg_or_png(const fovea_payload *payload)
{
    fv_picture_format format;
    return fv_recognise_picture(payload->data, payload->bytes, &format) &&
           (format == FV_PICTURE_JPEG || format == FV_PICTURE_PNG);
}

bool fv_plans_quickly(const fovea_request *request)
{
    size_t payloads = 0, bytes = 0;
    for (const fovea_item *item = request->items; item < request->items + request->item_count; item++) {
        payloads += item->payload_count;
        if (item->type == FOVEA_ITEM_VIDEO || payloads > QUICK_PAYLOADS)
            return false;
        for (size_t i = 0; i < item->payload_count && !item->format; i++) {
            bytes += item->payloads[i].bytes;
            if (!is_jpeg_or_png(&item->payloads[i]))
                return false;
        }
    }
    return bytes <= QUICK_BYTES;
}

fovea_status fv_plan_request(fovea_engine *engine, const fv_wire_request *wire, uint64_t client,
                             double waited_ms, fovea_job **job, fovea_error *err)
{
    fovea_request request = wire->embed;
    const bool timed = wire->op == FV_OP_EMBED && request.deadline_ms > 0;
    if (timed && waited_ms >= request.deadline_ms)
        return fv_fail(err, FOVEA_DEADLINE, "the deadline of %.3f ms passed before the files were read",
                       request.deadline_ms);
    request.client = client;
    request.deadline_ms = timed ? request.deadline_ms - waited_ms : 0;
    return fovea_plan(engine, &request, job, err);
}
