#include "server/core/planning.h"

#include <math.h>

#include "base/error.h"
#include "pipeline/media/signature.h"
#include "pipeline/media/video.h"

enum { INSTANT_PAYLOADS = 32, INSTANT_BYTES = 4 << 20, SHORT_PAYLOADS = 256, SHORT_BYTES = 128 << 20 };
enum { INSTANT_TEXT_BYTES = 1 << 10, SHORT_TEXT_BYTES = 256 << 10 }; /* tokenizing reads every byte */
enum { INSTANT_CROPS = 64, SHORT_CROPS = 4096 };                     /* each has filters to size */

static bool is_jpeg_or_png(const fovea_payload *payload)
{
    fv_picture_format format;
    return fv_recognise_picture(payload->data, payload->bytes, &format) &&
           (format == FV_PICTURE_JPEG || format == FV_PICTURE_PNG);
}

fv_plan_cost fv_estimate_plan(const fovea_request *request, bool hashed)
{
    size_t payloads = 0, bytes = 0, text_bytes = 0, crops = 0;
    bool simple = true;
    for (const fovea_item *item = request->items; item < request->items + request->item_count; item++) {
        payloads += item->payload_count;
        crops += item->crop_count;
        if (item->type == FOVEA_ITEM_VIDEO || payloads > SHORT_PAYLOADS || crops > SHORT_CROPS)
            return FV_PLAN_LONG;
        for (size_t i = 0; i < item->payload_count; i++) {
            const fovea_payload *payload = &item->payloads[i];
            if (item->type == FOVEA_ITEM_AUTO && fv_is_video(payload->data, payload->bytes))
                return FV_PLAN_LONG;
            if (item->type == FOVEA_ITEM_TEXT) {
                text_bytes += payload->bytes;
                continue;
            }
            bytes += hashed || !item->format ? payload->bytes : 0;
            simple = simple && !hashed && (item->format || is_jpeg_or_png(payload));
        }
    }
    if (bytes > SHORT_BYTES || text_bytes > SHORT_TEXT_BYTES)
        return FV_PLAN_LONG;
    simple = simple && text_bytes <= INSTANT_TEXT_BYTES && crops <= INSTANT_CROPS;
    return simple && payloads <= INSTANT_PAYLOADS && bytes <= INSTANT_BYTES ? FV_PLAN_INSTANT : FV_PLAN_SHORT;
}

double fv_time_allowed_ms(const fv_wire_request *wire)
{
    return wire->op == FV_OP_EMBED && wire->embed.deadline_ms > 0 ? wire->embed.deadline_ms : INFINITY;
}

fovea_status fv_fail_unplanned(const fv_wire_request *wire, fovea_error *err)
{
    return fv_fail(err, FOVEA_DEADLINE, "the deadline of %.3f ms passed before the files were read",
                   wire->embed.deadline_ms);
}

fovea_status fv_plan_request(fovea_engine *engine, const fv_wire_request *wire, uint64_t client,
                             double waited_ms, fovea_job **job, fovea_error *err)
{
    const double left_ms = fv_time_allowed_ms(wire) - waited_ms;
    if (left_ms <= 0)
        return fv_fail_unplanned(wire, err);
    fovea_request request = wire->embed;
    request.client = client;
    request.deadline_ms = isfinite(left_ms) ? left_ms : 0;
    return fovea_plan(engine, &request, job, err);
}
