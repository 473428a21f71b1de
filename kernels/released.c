/* The symbols that programs built against release 0.1.0 call. They pass no sizes; see base/abi.h. */
#include <assert.h>
#include <fovea/kernels.h>

#include "base/abi.h"

enum {
    WINDOW_ATTENTION_ARGS_SIZE = FV_SIZE_THROUGH(fovea_window_attention_args, constant_bias),
    ATTENTION_ARGS_SIZE = FV_SIZE_THROUGH(fovea_attention_args, sequences),
};

#if UINTPTR_MAX == UINT64_MAX
static_assert(sizeof(fovea_heads) == 24, "other structs contain fovea_heads, so it cannot grow");
static_assert(WINDOW_ATTENTION_ARGS_SIZE == 136, "new fields of fovea_window_attention_args go at its end");
static_assert(ATTENTION_ARGS_SIZE == 48, "new fields of fovea_attention_args go at its end");
#endif

FOVEA_API fovea_status fv_released_window_attention(fovea_kernels *kernels, void *stream,
                                                    const fovea_window_attention_args *args, fovea_error *err)
    FV_RELEASED_SYMBOL(fovea_window_attention);
FOVEA_API fovea_status fv_released_attention(fovea_kernels *kernels, void *stream,
                                             const fovea_attention_args *args, fovea_error *err)
    FV_RELEASED_SYMBOL(fovea_attention);

fovea_status fv_released_window_attention(fovea_kernels *kernels, void *stream,
                                          const fovea_window_attention_args *args, fovea_error *err)
{
    return fovea_window_attention_sized(kernels, stream, args, WINDOW_ATTENTION_ARGS_SIZE, err);
}

fovea_status fv_released_attention(fovea_kernels *kernels, void *stream, const fovea_attention_args *args,
                                   fovea_error *err)
{
    return fovea_attention_sized(kernels, stream, args, ATTENTION_ARGS_SIZE, err);
}
