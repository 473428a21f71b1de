#include "clients/cli/search/vectors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <fovea/client.h>

/* The loader chooses between the clones, which is before ThreadSanitizer is ready for any code. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDE __attribute__((target_clones("fma", "default")))
#else
#define WIDE
#endif

enum { PREFETCH_BYTES = 4096 }; /* the processor's own prefetching stops at the end of each page */
enum { LANES = 8, COLUMNS_BETWEEN_CHECKS = 32 };
typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));
typedef int mask __attribute__((vector_size(sizeof(vector))));
typedef int64_t wide_mask __attribute__((vector_size(sizeof(vector))));

/* ---- Decoding ---- */

bool fv_row_decoder_init(fv_row_decoder *decoder, const char *dtype, int64_t columns)
{
    const int bits = (int)(fovea_row_bytes(dtype, 16) - fovea_row_bytes(dtype, 8));
    *decoder = (fv_row_decoder){columns, fovea_row_bytes(dtype, columns), .bits = bits};
    if (bits == 32)
        return true;
    const int codes = bits == 16 ? 65536 : 256, values = bits == 1 ? 8 : 1; /* for each code */
    if (!(decoder->table = malloc((size_t)codes * values * sizeof(float))))
        return false;
    for (int code = 0; code < codes; code++) {
        uint8_t row[1 + sizeof(float)] = {(uint8_t)code, (uint8_t)(code >> 8)};
        if (bits == 8)
            memcpy(row + 1, &(float){1}, sizeof(float));
        fovea_rows_to_floats(decoder->table + code * values, row, dtype, 1, values);
    }
    return true;
}

const float *fv_row_decode(const fv_row_decoder *decoder, const void *row, float *room)
{
    const float *table = decoder->table;
    const uint8_t *bytes = row;
    const uint16_t *halves = row;
    const int64_t columns = decoder->columns;
    if (decoder->bits == 32)
        return row;
    if (decoder->bits == 16) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < columns; i++)
            room[i] = table[halves[i]];
    } else if (decoder->bits == 8) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < columns; i++)
            room[i] = table[bytes[i]];
    } else {
        for (int64_t i = 0; i < columns; i += 8)
            memcpy(room + i, table + 8 * bytes[i / 8], 8 * sizeof(float));
    }
    return room;
}

/* ---- Comparing ---- */

/* Gives the row's products with `other` and with itself. */
WIDE static void multiply(const float *row, const float *other, int64_t columns, float *product,
                          float *square)
{
    vector products[2] = {0}, squares[2] = {0};
    int64_t at = 0;
    for (; at + 2 * LANES <= columns; at += 2 * LANES) {
        __builtin_prefetch((const char *)(row + at) + PREFETCH_BYTES, 0, 2);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const vector values = ((const vector *)(row + at))[half];
            products[half] += values * ((const vector *)(other + at))[half];
            squares[half] += values * values;
        }
    }
    const vector all_products = products[0] + products[1], all_squares = squares[0] + squares[1];
    float sums[2] = {0};
    for (int lane = 0; lane < LANES; lane++) {
        sums[0] += all_products[lane];
        sums[1] += all_squares[lane];
    }
    for (; at < columns; at++) {
        sums[0] += row[at] * other[at];
        sums[1] += row[at] * row[at];
    }
    *product = sums[0];
    *square = sums[1];
}

float fv_cosine(const float *row, const float *unit, int64_t columns)
{
    float product, square;
    multiply(row, unit, columns, &product, &square);
    const float cosine = product / sqrtf(square);
    return isfinite(cosine) ? FV_CLAMP(cosine, -1, 1) : NAN;
}

void fv_write_unit(float *out, size_t stride, const float *row, int64_t columns)
{
    float square;
    multiply(row, row, columns, &square, &square);
    const float scale = 1 / sqrtf(square);
    for (int64_t i = 0; i < columns; i++)
        out[(size_t)i * stride] = row[i] * scale;
}

WIDE bool fv_near_distances(const float *group, const float *panel, int64_t columns, float limit,
                            float distances[FV_GROUP_ROWS][FV_PANEL_ROWS])
{
    enum { HALVES = FV_PANEL_ROWS / LANES, SUMS = FV_GROUP_ROWS * HALVES };
    vector sums[SUMS] = {0};
    for (int64_t at = 0; at < columns;) {
        for (const int64_t end = FV_MIN(at + COLUMNS_BETWEEN_CHECKS, columns); at < end; at++) {
#pragma GCC unroll 8
            for (int i = 0; i < SUMS; i++) {
                const vector difference =
                    ((const vector *)panel)[at * HALVES + i % HALVES] - group[i / HALVES * columns + at];
                sums[i] += difference * difference;
            }
        }
        mask near = {0};
#pragma GCC unroll 8
        for (int i = 0; i < SUMS; i++)
            near |= sums[i] <= limit;
        const wide_mask any = (wide_mask)near;
        if (!(any[0] | any[1] | any[2] | any[3]))
            return false;
    }
#pragma GCC unroll 8
    for (int i = 0; i < SUMS; i++)
        ((vector *)distances)[i] = sums[i];
    return true;
}
