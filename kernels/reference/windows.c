#include <math.h>

#include "kernels/reference/reference.h"

static void attend(const fv_window_args *args, int window, int head, int query)
{
    const fv_slot own = fv_window_slot(args, window, query);
    const float *q = fv_head_row(&args->q, fv_slot_row(own), head), *bias = fv_window_bias(args, head);
    double scores[FV_MAX_WINDOW], highest = -INFINITY, total = 0, sums[FV_MAX_HEAD_DIM] = {0};
    for (int key = 0; key < args->size; key++) {
        const fv_slot slot = fv_window_slot(args, window, key);
        if (fv_slot_row(slot) == FV_NO_ROW)
            continue;
        scores[key] =
            args->scale * fv_reference_dot(q, fv_slot_vector(args, slot, head, false), args->head_dim);
        scores[key] += bias ? bias[query * args->size + key] : 0;
        scores[key] += fv_slot_group(slot) != fv_slot_group(own) ? FV_GROUP_MASK : 0;
        highest = FV_MAX(highest, scores[key]);
    }
    for (int key = 0; key < args->size; key++) {
        const fv_slot slot = fv_window_slot(args, window, key);
        if (fv_slot_row(slot) == FV_NO_ROW)
            continue;
        const float *value = fv_slot_vector(args, slot, head, true);
        const double weight = exp(scores[key] - highest);
        total += weight;
#pragma omp simd
        for (int d = 0; d < args->head_dim; d++)
            sums[d] += weight * value[d];
    }
    for (int d = 0; d < args->head_dim; d++)
        fv_head_row(&args->out, fv_slot_row(own), head)[d] = (float)(sums[d] / total);
}

void fv_reference_window_attention(fv_stream *s, const fv_window_args *args)
{
    (void)s;
    for (int window = 0; window < fv_live_windows(args); window++)
        for (int head = 0; head < args->heads; head++)
            for (int query = 0; query < args->size; query++)
                if (fv_slot_row(fv_window_slot(args, window, query)) >= 0)
                    attend(args, window, head, query);
}
