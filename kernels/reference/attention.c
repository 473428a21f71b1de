#include <math.h>
#include <stdlib.h>

#include "kernels/reference/reference.h"

void fv_reference_attend(const fv_reference_head *head, const float *query, double *scores, float *out)
{
    double highest = -INFINITY, total = 0, sums[FV_MAX_HEAD_DIM] = {0};
    for (int i = 0; i < head->rows; i++) {
        scores[i] = head->scale * fv_reference_dot(query, head->keys + i * head->stride, head->head_dim);
        highest = FV_MAX(highest, scores[i]);
    }
    for (int i = 0; i < head->rows; i++) {
        const float *value = head->values + i * head->stride;
        const double weight = exp(scores[i] - highest);
        total += weight;
#pragma omp simd
        for (int d = 0; d < head->head_dim; d++)
            sums[d] += weight * value[d];
    }
    for (int d = 0; d < head->head_dim; d++)
        out[d] = (float)(sums[d] / total);
}

void fv_reference_attention(fv_stream *s, const fv_segments *handle, const fv_attention_args *args)
{
    const fv_host_segments *segments = (const fv_host_segments *)handle;
    const int width = segments->heads * args->head_dim;
    double *scores = malloc((size_t)segments->max_rows * sizeof *scores);
    if (!scores) {
        fv_host_of(s)->out_of_memory = true;
        return;
    }
    for (const fv_span *span = segments->spans; span < segments->spans + segments->count; span++) {
        for (int col = 0; col < width; col += args->head_dim) {
            const float *keys = fv_row(&args->qkv, span->first) + width + col;
            const fv_reference_head head = {keys,       keys + width,   args->qkv.stride,
                                            span->rows, args->head_dim, args->scale};
            for (int row = span->first; row < span->first + span->rows; row++)
                fv_reference_attend(&head, fv_row(&args->qkv, row) + col, scores,
                                    fv_row(&args->out, row) + col);
        }
    }
    free(scores);
}
