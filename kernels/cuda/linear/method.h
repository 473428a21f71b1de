/* The ways in which a GPU can run a linear layer. A set of kernels lists some in order, and each layer gets
 * the first that takes its format. */
#ifndef FV_KERNELS_CUDA_LINEAR_METHOD_H
#define FV_KERNELS_CUDA_LINEAR_METHOD_H

#include "kernels/cuda/rows/operand.h"
#include "kernels/cuda/runtime/context.h"

typedef struct fv_linear_method {
    unsigned formats;       /* bit n is set if it takes fv_weight_format n */
    int quantized_multiple; /* the features of quantized operands are padded to a multiple of this */
    bool fuses_norms;       /* it can begin and complete an fv_partial_norm */

    /* Optional. Readies a layer that has its memory, but no weights yet. Calls come one at a time. */
    fovea_status (*prepare)(fv_cuda *cuda, fv_linear *layer, fovea_error *err);
    /* Queues the product and all that follows it. The operands are ready to be multiplied, except for the
     * input of a layer with a fused norm. */
    void (*run)(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                fv_operand inputs);
} fv_linear_method;

extern const fv_linear_method fv_fused_sm90, fv_fused_sm80; /* fused.c */
extern const fv_linear_method fv_unfused;                   /* unfused.c */

#endif
