#include "clients/cli/watch/framing.h"

enum { BLANK_SIDE = 64 };

static fovea_status send_frame(fv_embedder *embedder, fovea_query query, const fv_live_frame *frame,
                               const fovea_reply **reply, fovea_error *err)
{
    query.files = &(fovea_file){frame->data, frame->bytes};
    query.items = &(fovea_query_item){.type = "raw",
                                      .format = frame->format,
                                      .width = frame->width,
                                      .height = frame->height,
                                      .matrix = frame->matrix,
                                      .range = frame->range};
    query.file_count = query.item_count = 1;
    FV_TRY(fv_embedder_run(embedder, &query, NULL, NULL, reply, err));
    const fovea_error *error = &(*reply)->items->error;
    return error->status == FOVEA_OK ? FOVEA_OK : fv_fail(err, error->status, "%s", error->message);
}

static fovea_status plan_blank(fv_embedder *embedder, fovea_query query, const fovea_reply **reply,
                               fovea_error *err)
{
    static const uint8_t black[BLANK_SIDE * BLANK_SIDE];
    const fv_live_frame blank = {black, sizeof black, "gray", .width = BLANK_SIDE, .height = BLANK_SIDE};
    query.plan = true;
    return send_frame(embedder, query, &blank, reply, err);
}

fovea_status fv_framing_choose(fv_embedder *embedder, const fovea_query *asked, fv_framing *framing,
                               fovea_error *err)
{
    *framing = (fv_framing){*asked};
    if (!asked->output)
        framing->query.output = "pooled";
    if (!asked->fit)
        framing->query.fit = "stretch";
    const fovea_reply *reply;
    return plan_blank(embedder, framing->query, &reply, err);
}

fovea_status fv_framing_embed(const fv_framing *framing, fv_embedder *embedder, const fv_live_frame *frame,
                              const fovea_reply **reply, fovea_error *err)
{
    return send_frame(embedder, framing->query, frame, reply, err);
}
