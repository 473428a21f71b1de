#include "server/core/planning.h"

#include <stdlib.h>

#include "pipeline/media/signature.h"

enum { QUICK_PAYLOADS = 32, QUICK_BYTES = 4 << 20 };

bool fv_plans_quickly(const fv_wire_request *request, const fovea_payload *payloads)
{
    size_t bytes = 0;
    for (const fv_wire_item *item = request->items; item < request->items + request->item_count; item++) {
        const size_t end = item->first_payload + item->payload_count;
        if (item->type == FV_WIRE_VIDEO || end > QUICK_PAYLOADS)
            return false;
        for (size_t i = item->first_payload; i < end && !item->format; i++) {
            fv_picture_format format;
            bytes += payloads[i].bytes;
            if (!fv_recognise_picture(payloads[i].data, payloads[i].bytes, &format) ||
                (format != FV_PICTURE_JPEG && format != FV_PICTURE_PNG))
                return false;
        }
    }
    return bytes <= QUICK_BYTES;
}

static fovea_item translate_item(const fv_wire_item *item, const fovea_payload *payloads)
{
    static const fovea_item_type types[] = {[FV_WIRE_AUTO] = FOVEA_ITEM_AUTO,
                                            [FV_WIRE_IMAGE] = FOVEA_ITEM_IMAGE,
                                            [FV_WIRE_VIDEO] = FOVEA_ITEM_VIDEO,
                                            [FV_WIRE_RAW] = FOVEA_ITEM_RAW,
                                            [FV_WIRE_FRAMES] = FOVEA_ITEM_FRAMES};
    return (fovea_item){
        .type = types[item->type],
        .payloads = payloads + item->first_payload,
        .payload_count = item->payload_count,
        .fps = item->fps,
        .num_frames = item->num_frames,
        .start = item->start,
        .end = item->end,
        .timestamps = item->timestamps,
        .format = item->format,
        .width = item->width,
        .height = item->height,
        .stride = item->stride,
        .matrix = item->matrix,
        .range = item->range,
    };
}

static fovea_request translate(const fv_wire_request *request, const fovea_item *items)
{
    static const fovea_output outputs[] = {[FV_WIRE_DEFAULT] = FOVEA_OUTPUT_DEFAULT,
                                           [FV_WIRE_TOKENS] = FOVEA_OUTPUT_TOKENS,
                                           [FV_WIRE_POOLED] = FOVEA_OUTPUT_POOLED};
    static const fovea_dtype dtypes[] = {
        [FV_WIRE_F32] = FOVEA_F32,   [FV_WIRE_F16] = FOVEA_F16, [FV_WIRE_BF16] = FOVEA_BF16,
        [FV_WIRE_INT8] = FOVEA_INT8, [FV_WIRE_FP8] = FOVEA_FP8, [FV_WIRE_BINARY] = FOVEA_BINARY};
    return (fovea_request){
        .items = items,
        .item_count = request->item_count,
        .output = outputs[request->output],
        .dtype = dtypes[request->dtype],
        .normalize = request->normalize,
        .fit = request->stretch ? FOVEA_FIT_STRETCH : FOVEA_FIT_DEFAULT,
        .min_pixels = request->min_pixels,
        .max_pixels = request->max_pixels,
        .total_pixels = request->total_pixels,
        .fingerprint = request->fingerprint,
        .priority = request->priority,
        .stream = request->stream,
    };
}

fovea_status fv_plan_request(fovea_engine *engine, const fv_wire_request *request,
                             const fovea_payload *payloads, uint64_t client, double waited_ms,
                             fovea_job **job, fovea_error *err)
{
    const bool timed = request->op == FV_OP_EMBED && request->deadline_ms > 0;
    if (timed && waited_ms >= request->deadline_ms)
        return fv_fail(err, FOVEA_DEADLINE, "the deadline of %.3f ms passed before the files were read",
                       request->deadline_ms);
    fovea_item *items = malloc(request->item_count * sizeof *items);
    if (!items)
        return fv_fail_memory(err);
    for (size_t i = 0; i < request->item_count; i++)
        items[i] = translate_item(&request->items[i], payloads);
    fovea_request translated = translate(request, items);
    translated.client = client;
    translated.deadline_ms = timed ? request->deadline_ms - waited_ms : 0;
    const fovea_status status = fovea_plan(engine, &translated, job, err);
    free(items);
    return status;
}
