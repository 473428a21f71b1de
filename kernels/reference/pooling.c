/* The operations that make one row out of several. */
#include <stdlib.h>
#include <string.h>

#include "kernels/reference/reference.h"

void fv_reference_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans,
                                 int count)
{
    const int width = args->out.cols;
    for (int i = 0; i < count; i++) {
        double *scores = malloc((size_t)spans[i].rows * sizeof *scores);
        if (!scores) {
            fv_host_of(s)->out_of_memory = true;
            return;
        }
        for (int col = 0; col < width; col += args->head_dim) {
            const float *keys = fv_row(&args->kv, spans[i].first) + col;
            const fv_reference_head head = {keys,          keys + width,   args->kv.stride,
                                            spans[i].rows, args->head_dim, 1};
            fv_reference_attend(&head, args->query + col, scores, fv_row(&args->out, i) + col);
        }
        free(scores);
    }
}

void fv_reference_gather(fv_stream *s, const fv_gather_args *args)
{
    (void)s;
    const size_t bytes = (size_t)args->in.cols * sizeof(float);
    const int32_t *source = args->rows;
    for (int row = 0; row < args->out.rows; row++) {
        for (int col = 0; col < args->out.cols; col += args->in.cols, source++) {
            if (*source == FV_NO_ROW)
                memset(fv_row(&args->out, row) + col, 0, bytes);
            else
                memcpy(fv_row(&args->out, row) + col, fv_row(&args->in, *source), bytes);
        }
    }
}
