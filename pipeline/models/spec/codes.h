/* The numbers that stand for enumerators in a model's digest.
 *
 * Users store fingerprints, so a code never changes, however its enum is reordered. A new enumerator takes
 * the next unused code. No switch has a default, so the build fails until the enumerator has its case. */
#ifndef FV_PIPELINE_MODELS_SPEC_CODES_H
#define FV_PIPELINE_MODELS_SPEC_CODES_H

#include <stdlib.h>

#include "pipeline/models/spec/architecture.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch-enum"

static inline int fv_resize_rule_code(fv_resize_rule value)
{
    switch (value) {
    case FV_RESIZE_AREA: return 0;
    case FV_RESIZE_PATCHES: return 1;
    case FV_RESIZE_STRETCH: return 2;
    case FV_RESIZE_SHORT_SIDE: return 3;
    }
    abort();
}

static inline int fv_filter_code(fv_filter value)
{
    switch (value) {
    case FV_FILTER_BILINEAR: return 0;
    case FV_FILTER_BICUBIC: return 1;
    case FV_FILTER_FLOAT_BILINEAR: return 2;
    case FV_FILTER_FLOAT_BICUBIC: return 3;
    case FV_FILTER_LANCZOS: return 4;
    case FV_FILTER_FLOAT_LANCZOS: return 5;
    }
    abort();
}

static inline int fv_table_filter_code(fv_table_filter value)
{
    switch (value) {
    case FV_TABLE_BILINEAR_CORNERS: return 0;
    case FV_TABLE_BICUBIC: return 1;
    case FV_TABLE_BICUBIC_ANTIALIASED: return 2;
    case FV_TABLE_BILINEAR_ANTIALIASED: return 3;
    }
    abort();
}

static inline int fv_norm_code(fv_norm_kind value)
{
    switch (value) {
    case FV_NORM_NONE: return 0;
    case FV_NORM_LAYER: return 1;
    case FV_NORM_RMS: return 2;
    }
    abort();
}

static inline int fv_pooling_code(fv_pooling value)
{
    switch (value) {
    case FV_POOL_FIRST: return 0;
    case FV_POOL_MEAN: return 1;
    case FV_POOL_NORMED_FIRST: return 2;
    case FV_POOL_PROJECTED_FIRST: return 3;
    case FV_POOL_ATTENTION: return 4;
    case FV_POOL_PROJECTED_LAST: return 5;
    }
    abort();
}

static inline int fv_reach_code(fv_reach value)
{
    switch (value) {
    case FV_WHOLE_SEGMENT: return 0;
    case FV_WINDOWS: return 1;
    case FV_SHIFTED_WINDOWS: return 2;
    case FV_EARLIER_ROWS: return 3;
    }
    abort();
}

static inline int fv_activation_code(fv_activation value)
{
    switch (value) {
    case FV_IDENTITY: return 0;
    case FV_GELU_ERF: return 1;
    case FV_GELU_TANH: return 2;
    case FV_GELU_QUICK: return 3;
    case FV_SWIGLU: return 4;
    }
    abort();
}

static inline int fv_format_code(fv_weight_format value)
{
    switch (value) {
    case FV_WEIGHTS_FLOAT: return 0;
    case FV_WEIGHTS_FP8: return 1;
    case FV_WEIGHTS_NVFP4: return 2;
    case FV_WEIGHTS_INT8: return 3;
    case FV_WEIGHT_FORMATS: break;
    }
    abort();
}

static inline int fv_dtype_code(fv_dtype value)
{
    switch (value) {
    case FV_F32: return 0;
    case FV_F16: return 1;
    case FV_BF16: return 2;
    }
    abort();
}

#pragma GCC diagnostic pop

#endif
