/* A tower has some 400 million weights, so the inner loops work on whole blocks, without branches, and
 * compile to vector code. They give the values of minifloat.h and int8.h. */
#include "pipeline/models/quant/quantize.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/int8.h"
#include "kernels/minifloat.h"

enum {
    BLOCK = FV_NVFP4_BLOCK,
    LARGEST_E4M3 = 126,
    /* An NVFP4 block tries several scales, counted in E4M3 codes from the one that maps its largest magnitude
       to 6. Lower scales clip that magnitude, and about five codes up it maps to 4. */
    LOWEST_STEP = -2,
    HIGHEST_STEP = 6,
};

fv_weight_format fv_parse_format(const char *name)
{
    for (fv_weight_format format = 0; name && format < FV_WEIGHT_FORMATS; format++)
        if (!strcmp(name, fv_format_name(format)))
            return format;
    return FV_WEIGHTS_FLOAT;
}

typedef union number {
    float value;
    int32_t bits;
} number;

static inline int32_t bits_of(float value)
{
    return (number){.value = value}.bits;
}

static inline float float_of(int32_t bits)
{
    return (number){.bits = bits}.value;
}

enum { EXPONENT_BITS = 0x7f800000, SIZE_BITS = 0x7fffffff };

/* Compares bits as integers, which orders magnitudes as floats do and puts NaN above them all. */
static float largest_of(const float *values, int blocks)
{
    int32_t lanes[BLOCK] = {0}, largest = 0;
    for (const float *block = values; block < values + (ptrdiff_t)blocks * BLOCK; block += BLOCK)
        for (int i = 0; i < BLOCK; i++)
            lanes[i] = FV_MAX(lanes[i], bits_of(block[i]) & SIZE_BITS);
    for (int i = 0; i < BLOCK; i++)
        largest = FV_MAX(largest, lanes[i]);
    return float_of(largest);
}

/* Rounds a magnitude, ties to even, to a type with `fraction` mantissa bits whose normal numbers start at
 * `least`. It adds and subtracts a power of two whose fp32 ulp equals the small type's ulp, so the addition
 * does the rounding. */
static inline float round_size(float size, int fraction, float least, float most)
{
    const int32_t clipped = FV_MIN(bits_of(size), bits_of(most));
    const float magic = float_of((FV_MAX(clipped, bits_of(least)) & EXPONENT_BITS) + ((23 - fraction) << 23));
    return float_of(clipped) + magic - magic;
}

/* The code of a magnitude that such a type holds exactly. */
static inline int code_of(float size, int fraction, float least)
{
    const int32_t subnormal = -(bits_of(size) < bits_of(least));
    const float normal = size + float_of(bits_of(least) & subnormal);
    return ((bits_of(normal) - bits_of(least)) >> (23 - fraction)) + ((1 << fraction) & ~subnormal);
}

/* ---- FP8 ---- */

static void encode_fp8_block(const float *restrict values, float scale, uint8_t *restrict codes)
{
    for (int i = 0; i < BLOCK; i++) {
        const float size = round_size(fabsf(values[i]) / scale, 3, 0x1p-6f, FV_E4M3_MAX);
        codes[i] = (uint8_t)(code_of(size, 3, 0x1p-6f) | (bits_of(values[i]) < 0) << 7);
    }
}

/* This and encode_int8_row return false if the row is not finite. */
static bool encode_fp8_row(const float *values, int inputs, uint8_t *codes, uint8_t *scale_bytes)
{
    const float largest = largest_of(values, FV_DIV_UP(inputs, BLOCK));
    const float scale = largest >= FLT_MIN * FV_E4M3_MAX ? largest / FV_E4M3_MAX : 1;
    memcpy(scale_bytes, &scale, sizeof scale);
    for (int at = 0; at < inputs; at += BLOCK) {
        uint8_t block[BLOCK];
        encode_fp8_block(values + at, scale, block);
        memcpy(codes + at, block, (size_t)FV_MIN(BLOCK, inputs - at));
    }
    return isfinite(largest);
}

/* ---- INT8 ---- */

static void encode_int8_block(const float *restrict values, float factor, uint8_t *restrict codes)
{
    for (int i = 0; i < BLOCK; i++) /* the addition rounds, and leaves the integer in the low bits */
        codes[i] = (uint8_t)bits_of(values[i] * factor + 0x1.8p23f);
}

/* `values` are whole groups, and are overwritten. */
static bool encode_int8_row(float *values, int count, uint8_t *codes, uint8_t *scale_bytes)
{
    fv_int8_rotate(values, count);
    const float largest = largest_of(values, count / BLOCK), factor = fv_int8_factor(largest);
    const float scale = largest / (FV_INT8_MAX * FV_INT8_GROUP);
    memcpy(scale_bytes, &scale, sizeof scale);
    for (int at = 0; at < count; at += BLOCK)
        encode_int8_block(values + at, factor, codes + at);
    return isfinite(largest);
}

/* ---- NVFP4 ---- */

static float squared_error(const float *values, float step)
{
    float errors[BLOCK], sums[4] = {0};
    for (int i = 0; i < BLOCK; i++) {
        const float size = fabsf(values[i]), error = round_size(size / step, 1, 1, FV_E2M1_MAX) * step - size;
        errors[i] = error * error;
    }
    for (int i = 0; i < BLOCK; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += errors[i + lane];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* `steps` holds each E4M3 code's value times the tensor's scale. Returns the block's code. */
static uint8_t encode_nvfp4_block(const float *values, const float *steps, float tensor_scale, uint8_t *codes)
{
    const float wanted = largest_of(values, 1) / (FV_E2M1_MAX * tensor_scale);
    const int usual = FV_MAX(code_of(round_size(wanted, 3, 0x1p-6f, FV_E4M3_MAX), 3, 0x1p-6f), 1);
    int best = usual;
    float least = INFINITY;
    for (int code = FV_MAX(usual + LOWEST_STEP, 1); code <= FV_MIN(usual + HIGHEST_STEP, LARGEST_E4M3);
         code++) {
        const float error = squared_error(values, steps[code]);
        best = error < least ? code : best;
        least = FV_MIN(error, least);
    }
    int halves[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        halves[i] = code_of(round_size(fabsf(values[i]) / steps[best], 1, 1, FV_E2M1_MAX), 1, 1) |
                    (bits_of(values[i]) < 0) << 3;
    for (int i = 0; i < BLOCK; i += 2)
        codes[i / 2] = (uint8_t)(halves[i] | halves[i + 1] << 4);
    return (uint8_t)best;
}

/* ---- Tensors ---- */

typedef struct weight_source {
    const fv_weight_rows *rows;
    int inputs, blocks;
    float *row; /* whole blocks, ending in zeros */
} weight_source;

static float *load_row(const weight_source *s, int row)
{
    const size_t bytes = (size_t)s->inputs * fv_dtype_size(s->rows->dtype);
    fv_to_floats(s->row, (const char *)s->rows->data + (size_t)row * bytes, s->rows->dtype,
                 (size_t)s->inputs);
    memset(s->row + s->inputs, 0, (size_t)(s->blocks * BLOCK - s->inputs) * sizeof *s->row);
    return s->row;
}

static float largest_weight(const weight_source *s)
{
    int32_t largest = 0;
    for (int row = 0; row < s->rows->rows; row++) {
        const int32_t bits = bits_of(largest_of(load_row(s, row), s->blocks));
        largest = FV_MAX(largest, bits);
    }
    return float_of(largest);
}

/* Returns the tensor's scale, or NaN if a weight is not finite. */
static float encode_nvfp4(const weight_source *s, uint8_t *codes, uint8_t *scales)
{
    const float largest = largest_weight(s);
    if (!isfinite(largest))
        return NAN;
    const float tensor_scale = fmaxf(largest / (FV_E2M1_MAX * FV_E4M3_MAX), 0x1p-100f);
    float steps[LARGEST_E4M3 + 1];
    for (int code = 0; code <= LARGEST_E4M3; code++)
        steps[code] = fv_e4m3_value((uint8_t)code) * tensor_scale;
    for (int row = 0; row < s->rows->rows; row++) {
        const float *values = load_row(s, row);
        for (int block = 0; block < s->blocks; block++, values += BLOCK, codes += BLOCK / 2)
            *scales++ = encode_nvfp4_block(values, steps, tensor_scale, codes);
    }
    return tensor_scale;
}

fovea_status fv_quantize_rows(const fv_weight_rows *in, int inputs, fv_weight_format format, const char *name,
                              fv_weight_rows *out, void **memory, fovea_error *err)
{
    const size_t rows = (size_t)in->rows, row_bytes = fv_stored_row_bytes(format, in->dtype, inputs),
                 scale_bytes = fv_stored_scale_bytes(format, inputs);
    const int floats = FV_ROUND_UP(fv_stored_inputs(format, inputs), BLOCK);
    const weight_source s = {in, inputs, floats / BLOCK,
                             malloc((size_t)floats * sizeof(float) + rows * (scale_bytes + row_bytes))};
    *memory = s.row;
    if (!s.row)
        return fv_fail_memory(err);

    uint8_t *scales = (uint8_t *)(s.row + floats), *codes = scales + rows * scale_bytes;
    *out = (fv_weight_rows){.data = codes, .rows = in->rows, .scales = scales};
    bool finite = true;
    if (format == FV_WEIGHTS_NVFP4) {
        out->tensor_scale = encode_nvfp4(&s, codes, scales);
        finite = isfinite(out->tensor_scale);
    } else {
        for (int row = 0; finite && row < in->rows; row++, codes += row_bytes, scales += scale_bytes)
            finite = format == FV_WEIGHTS_INT8 ? encode_int8_row(load_row(&s, row), floats, codes, scales)
                                               : encode_fp8_row(load_row(&s, row), inputs, codes, scales);
    }
    return finite ? FOVEA_OK
                  : fv_fail(err, FOVEA_BAD_REQUEST, "tensor %s holds a weight that is not finite", name);
}
