#include "clients/cli/watch/framing.h"

#include <math.h>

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

/* Only the model's answer tells whether it takes a size. An older server refuses the field itself. */
static fovea_status allow_sizes(fv_embedder *embedder, const int grid_thw[3], fv_framing *framing,
                                fovea_error *err)
{
    const int patch = fv_embedder_describe(embedder)->patch, rows = grid_thw[1], columns = grid_thw[2];
    fovea_query sized = framing->query;
    sized.size[0] = columns * patch;
    sized.size[1] = rows * patch;
    const fovea_reply *reply;
    const fovea_status status = plan_blank(embedder, sized, &reply, err);
    if (status == FOVEA_OK)
        *framing = (fv_framing){framing->query, patch, columns, rows};
    return status == FOVEA_UNSUPPORTED || status == FOVEA_BAD_REQUEST ? FOVEA_OK : status;
}

fovea_status fv_framing_choose(fv_embedder *embedder, const fovea_query *asked, fv_framing *framing,
                               fovea_error *err)
{
    *framing = (fv_framing){.query = *asked};
    if (!asked->output)
        framing->query.output = asked->layer_count ? "tokens" : "pooled";
    const bool ours_to_choose = !asked->fit && !asked->size[0];
    if (ours_to_choose)
        framing->query.fit = "stretch";
    const fovea_reply *reply;
    FV_TRY(plan_blank(embedder, framing->query, &reply, err));
    /* A size that follows the frame would change the fingerprint. */
    return ours_to_choose && !asked->fingerprint ? allow_sizes(embedder, reply->items->grid_thw, framing, err)
                                                 : FOVEA_OK;
}

/* The grid of the frame's shape that comes nearest to the usual number of patches without exceeding it. A
 * frame that has the usual shape needs no size, and so keeps the usual fingerprint. */
static void choose_size(const fv_framing *framing, const fv_live_frame *frame, int size[2])
{
    const int patches = framing->columns * framing->rows;
    const double longer = FV_MAX(frame->width, frame->height), shorter = FV_MIN(frame->width, frame->height);
    const int along = (int)fmin(sqrt(patches * longer / shorter), patches);
    const int across = FV_CLAMP((int)lround(along * shorter / longer), 1, patches / along);
    const int columns = frame->width > frame->height ? along : across, rows = along + across - columns;
    if (columns != framing->columns || rows != framing->rows) {
        size[0] = columns * framing->patch;
        size[1] = rows * framing->patch;
    }
}

fovea_status fv_framing_embed(const fv_framing *framing, fv_embedder *embedder, const fv_live_frame *frame,
                              const fovea_reply **reply, fovea_error *err)
{
    fovea_query query = framing->query;
    if (framing->patch)
        choose_size(framing, frame, query.size);
    return send_frame(embedder, query, frame, reply, err);
}
