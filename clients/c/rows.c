/* Sizes and decodes the rows of a reply's array, in each number type of the protocol. */
#include <fovea/client.h>

#include <math.h>
#include <string.h>

#include "base/dtype.h"

typedef enum row_type { F32 = FV_F32, F16 = FV_F16, BF16 = FV_BF16, INT8, FP8, BINARY, UNKNOWN } row_type;

static row_type type_of(const char *dtype)
{
    static const char *const names[] = {
        [F32] = "f32", [F16] = "f16", [BF16] = "bf16", [INT8] = "int8", [FP8] = "fp8", [BINARY] = "binary"};
    row_type type = 0;
    while (type < UNKNOWN && strcmp(dtype, names[type]) != 0)
        type++;
    return type;
}

size_t fovea_row_bytes(const char *dtype, int64_t columns)
{
    const row_type type = type_of(dtype);
    switch (type) {
    case INT8:
    case FP8: return (size_t)columns + sizeof(float);
    case BINARY: return FV_DIV_UP((size_t)columns, 8);
    case UNKNOWN: return 0;
    default: return (size_t)columns * fv_dtype_size((fv_dtype)type);
    }
}

static float from_e4m3(uint8_t code)
{
    const int exponent = code >> 3 & 15, mantissa = code & 7;
    const float size = exponent ? ldexpf((float)(8 + mantissa), exponent - 10) : ldexpf((float)mantissa, -9);
    return (code & 0x7f) == 0x7f ? NAN : code & 0x80 ? -size : size;
}

static void decode_row(float *out, const uint8_t *row, row_type type, int64_t columns)
{
    if (type == BINARY) {
        for (int64_t i = 0; i < columns; i++)
            out[i] = row[i / 8] & 0x80 >> i % 8 ? 1 : -1;
    } else if (type == INT8 || type == FP8) {
        float scale;
        memcpy(&scale, row + columns, sizeof scale);
        for (int64_t i = 0; i < columns; i++)
            out[i] = scale * (type == FP8 ? from_e4m3(row[i]) : (float)(int8_t)row[i]);
    } else if (type != UNKNOWN) {
        fv_to_floats(out, row, (fv_dtype)type, (size_t)columns);
    }
}

void fovea_rows_to_floats(float *out, const void *data, const char *dtype, int64_t rows, int64_t columns)
{
    const row_type type = type_of(dtype);
    const size_t row_bytes = fovea_row_bytes(dtype, columns);
    for (int64_t i = 0; i < rows; i++)
        decode_row(out + i * columns, (const uint8_t *)data + (size_t)i * row_bytes, type, columns);
}
