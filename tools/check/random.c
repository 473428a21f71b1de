#include "tools/check/random.h"

/* SplitMix64. */
static uint64_t random_bits(trial *t)
{
    uint64_t z = t->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

int random_int(trial *t, int low, int high)
{
    return low + (int)(random_bits(t) % (uint64_t)(high - low + 1));
}

/* The sum of three uniform numbers: normal enough, and quick. */
float random_normal(trial *t)
{
    const uint64_t bits = random_bits(t), mask = (1 << 21) - 1;
    return (float)(int)((bits & mask) + (bits >> 21 & mask) + (bits >> 42 & mask)) * 0x1p-20f - 3;
}

uint8_t *random_bytes(trial *t, size_t count)
{
    uint8_t *bytes = host_alloc(t, count);
    for (size_t i = 0; i < count; i++) {
        const int wide = (int)(random_bits(t) % 320) - 32; /* many at 0 and 255, so that filters overshoot */
        bytes[i] = (uint8_t)fv_clamp_u8(wide);
    }
    return bytes;
}

float *random_floats(trial *t, size_t count, float mean, float deviation)
{
    float *values = host_alloc(t, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = mean + deviation * random_normal(t);
    return values;
}

const int *random_order(trial *t, int count)
{
    int *order = host_alloc(t, count * sizeof *order);
    for (int i = 0; i < count; i++) {
        const int other = random_int(t, 0, i);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

table new_table(trial *t, int rows, int cols)
{
    return (table){host_alloc(t, (size_t)rows * cols * sizeof(float)), rows, cols};
}

table random_table(trial *t, int rows, int cols, texture_kind texture)
{
    const table values = {random_floats(t, (size_t)rows * cols, texture == PLAIN ? 0 : 2, 1), rows, cols};
    for (int i = 0; texture == OUTLIERS && i < 3; i++) {
        const int col = random_int(t, 0, cols - 1);
        const float size = (float)random_int(t, -300, 300);
        for (int row = 0; row < rows; row++)
            table_row(values, row)[col] = size * (1 + 0.2f * random_normal(t));
    }
    round_table(values, t->activations);
    return values;
}

void round_table(table values, fv_dtype dtype)
{
    enum { STEP = 256 };
    const size_t count = (size_t)values.rows * values.cols;
    for (size_t i = 0; dtype != FV_F32 && i < count; i += STEP) {
        uint16_t narrow[STEP];
        fv_from_floats(narrow, dtype, values.data + i, FV_MIN(STEP, count - i));
        fv_to_floats(values.data + i, narrow, dtype, FV_MIN(STEP, count - i));
    }
}

fv_matrix table_matrix(table values)
{
    return (fv_matrix){values.data, FV_F32, values.rows, values.cols, values.cols};
}
