#include "pipeline/engine/plan/decoding.h"

/* A decoder shrinks more crudely than the model's filter, which is therefore left this much to do. */
enum { MIN_SHRINK = 2 };

static bool leaves_enough(const fv_axis *axis, int halvings)
{
    return (axis->source >> halvings) / MIN_SHRINK >= axis->resized;
}

/* The decoder rounds the size up at the stored picture's far edge, which turning may bring to the front. */
static void reduce_axis(fv_axis *axis, int halvings, bool reversed)
{
    const int full = axis->source, divisor = 1 << halvings;
    axis->source = FV_DIV_UP(full, divisor);
    axis->overhang = (float)(axis->source * divisor - full) / (float)(reversed ? -divisor : divisor);
}

/* The frames of a segment share its geometry, so they are all reduced alike. */
static void reduce(fv_job_segment *segment)
{
    fv_geometry *geometry = &segment->geometry;
    int halvings = fv_picture_most_halvings(&segment->frames->picture);
    for (int i = 1; i < segment->frame_count; i++)
        halvings = FV_MIN(halvings, fv_picture_most_halvings(&segment->frames[i].picture));
    while (halvings && !(leaves_enough(&geometry->x, halvings) && leaves_enough(&geometry->y, halvings)))
        halvings--;
    if (!halvings)
        return;
    for (int i = 0; i < segment->frame_count; i++)
        fv_picture_reduce(&segment->frames[i].picture, segment->frames[i].payload.bytes, halvings);
    const int o = segment->frames->picture.orientation;
    reduce_axis(&geometry->x, halvings, o == 2 || o == 3 || o == 6 || o == 7);
    reduce_axis(&geometry->y, halvings, o == 3 || o == 4 || o == 7 || o == 8);
}

void fv_plan_decoding(const fovea_request *request, fv_job_segment *segment)
{
    for (int i = 0; i < segment->frame_count; i++)
        segment->frames[i].picture.salvage = request->salvage;
    if (request->decode == FOVEA_DECODE_FAST &&
        !segment->crop_count) /* crops are in the picture's own pixels */
        reduce(segment);
}
