/* Fake quantization must give the values of Model-Optimizer's rules. They are restated here with tables,
 * apart from minifloat.h, so that the twin is checked too. */
#include <math.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "tools/check/checks.h"

enum { BLOCK = 16, HUGE_GUARD = 0x7b /* large in every type: a NaN would not show in a block's maximum */ };

static const float LEVELS[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6},
                   TIES[] = {0.25f, 0.75f, 1.25f, 1.75f, 2.5f, 3.5f, 5};

/* E4M3's magnitudes in rising order; number 126 is 448. */
static float scale_level(int number)
{
    return number < 8 ? (float)number * 0x1p-9f : (float)((8 + number % 8) << number / 8) * 0x1p-10f;
}

static float nearest_scale(float wanted)
{
    int number = 0;
    for (int jump = 64; jump; jump /= 2)
        if (number + jump <= 126 && scale_level(number + jump) <= wanted)
            number += jump;
    const float tie = (scale_level(number) + scale_level(number + 1)) / 2;
    return scale_level(number + (number < 126 && (wanted > tie || (wanted == tie && number % 2))));
}

static void quantize_block(const float *in, int count, float amax, float *out)
{
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = fabsf(in[i]) > largest ? fabsf(in[i]) : largest;
    const float global = amax / 2688,
                scale = nearest_scale(largest / (6 * (global > 0 ? global : 1e-12f))) * global;
    const float step = scale >= 1e-5f ? scale : 1;
    for (int i = 0; i < count; i++) {
        const float size = fabsf(in[i]) / step;
        int level = 0;
        while (level < 7 && !(level % 2 ? size < TIES[level] : size <= TIES[level]))
            level++;
        out[i] = in[i] >= 0 ? LEVELS[level] * step : -LEVELS[level] * step;
    }
}

static float neighbour(float x, fv_dtype dtype, int steps)
{
    union {
        uint32_t wide;
        uint16_t narrow;
    } bits;
    fv_from_floats(&bits, dtype, &x, 1);
    if (dtype == FV_F32)
        bits.wide += steps;
    else
        bits.narrow += steps;
    fv_to_floats(&x, &bits, dtype, 1);
    return x;
}

typedef enum block_kind {
    ZEROS,
    TINY,
    ON_TIES,
    BESIDE_TIES,
    SCALE_TIE,
    BEYOND_AMAX,
    NOT_FINITE,
    ORDINARY
} block_kind;

static void fill_block(trial *t, fv_dtype dtype, float amax, float *block, int count)
{
    const block_kind kind = random_int(t, ZEROS, ORDINARY);
    const int number = random_int(t, 1, 125);
    const float global = amax > 0 ? amax / 2688 : 0x1p-6f, step = scale_level(number) * global;
    for (int i = 0; i < count; i++) {
        const float sign = random_int(t, 0, 1) ? 1 : -1;
        switch (kind) {
        case ZEROS: block[i] = sign * 0; break;
        case TINY:
            block[i] = random_normal(t) * ldexpf(6e-5f, number % 24 - 20);
            break; /* about the 1e-5 rule */
        case ON_TIES: block[i] = sign * PICK(t, TIES) * step; break;
        case BESIDE_TIES: block[i] = sign * neighbour(PICK(t, TIES) * step, dtype, i % 2 ? 1 : -1); break;
        case BEYOND_AMAX: block[i] = random_normal(t) * 2688 * global; break;
        default: block[i] = random_normal(t) * 2 * step;
        }
    }
    float *chosen = block + random_int(t, 0, count - 1);
    if (kind == ON_TIES || kind == BESIDE_TIES)
        *chosen = 6 * step;
    else if (kind == SCALE_TIE)
        *chosen = neighbour(-3 * (scale_level(number) + scale_level(number + 1)) * global, dtype,
                            random_int(t, -1, 1));
    else if (kind == NOT_FINITE && t->index % 4 == 3)
        *chosen = number % 2 ? NAN : -INFINITY;
}

typedef struct nvfp4_case {
    fv_dtype dtype;
    int rows, cols;
    bool in_place;
    int in_offset, out_offset; /* from an aligned address, in elements */
    float amax;
    table in, expected; /* one period */
    void *typed;        /* `in`, in the case's type */
} nvfp4_case;

static void expect_values(trial *t, const nvfp4_case *c, const buffer *got, int first_row, const char *what)
{
    float *values = host_alloc(t, c->cols * sizeof *values);
    for (int row = 0; row < got->rows && !t->failed; row++) {
        const uint8_t *bytes = got->data + row * got->stride;
        if (row >= c->in.rows && !memcmp(bytes, bytes - c->in.rows * got->stride, got->row_bytes))
            continue;
        const float *in = table_row(c->in, first_row + row), *right = table_row(c->expected, first_row + row);
        fv_to_floats(values, bytes, c->dtype, c->cols);
        for (int col = 0; col < c->cols && !t->failed; col++) {
            if (values[col] == right[col])
                continue;
            float largest = 0;
            for (int i = col / BLOCK * BLOCK; i < FV_MIN(col / BLOCK * BLOCK + BLOCK, c->cols); i++)
                largest = fmaxf(largest, fabsf(in[i]));
            const float step = fv_nvfp4_step(largest, c->amax);
            fail(t, "%s: [%d][%d] is %.9g, not %.9g; its input %a is %.9g steps of %a, in a block up to %a",
                 what, first_row + row, col, values[col], right[col], in[col], in[col] / step, step, largest);
        }
    }
}

static void prepare(trial *t, nvfp4_case *c)
{
    name_trial(t, "%d x %d in %s, amax %a, offsets %d and %d%s", c->rows, c->cols, fv_dtype_name(c->dtype),
               c->amax, c->in_offset, c->out_offset, c->in_place ? ", in place" : "");
    const int period = FV_MIN(c->rows, PERIOD);
    c->in = new_table(t, period, c->cols);
    c->expected = new_table(t, period, c->cols);
    for (int row = 0; row < period; row++) {
        for (int col = 0; col < c->cols; col += BLOCK) {
            const table block = {table_row(c->in, row) + col, 1, FV_MIN(BLOCK, c->cols - col)};
            fill_block(t, c->dtype, c->amax, block.data, block.cols);
            round_table(block, c->dtype);
            quantize_block(block.data, block.cols, c->amax, table_row(c->expected, row) + col);
        }
    }
    round_table(c->expected, c->dtype);
    c->typed = host_alloc(t, (size_t)period * c->cols * fv_dtype_size(c->dtype));
    fv_from_floats(c->typed, c->dtype, c->in.data, (size_t)period * c->cols);
}

static void check_twin(trial *t, const nvfp4_case *c)
{
    const size_t row_bytes = c->cols * fv_dtype_size(c->dtype);
    const buffer got = {host_alloc(t, c->in.rows * row_bytes), c->in.rows, row_bytes, .stride = row_bytes};
    reference.backend->ops->fake_nvfp4(
        reference.stream, &(fv_fake_nvfp4_args){c->typed, got.data, c->dtype, got.rows, c->cols, &c->amax});
    expect_values(t, c, &got, 0, "the twin");
}

static buffer run_case(trial *t, const nvfp4_case *c)
{
    const size_t size = fv_dtype_size(c->dtype), row_bytes = c->cols * size;
    const buffer out =
        offset_buffer(t, c->rows, row_bytes, c->in_place ? HUGE_GUARD : OUTPUT_GUARD, c->out_offset * size);
    fill_rows(t, &out, c->in_place ? c->typed : NULL, c->in.rows, c->rows);
    const void *in = out.data;
    if (!c->in_place &&
        t->effort == EFFORT_QUICK) { /* no guards, so that a sanitizer sees any read past the end */
        uint8_t *memory = device_alloc(t, c->in_offset * size + c->rows * row_bytes);
        const buffer exact = {memory + c->in_offset * size, c->rows, row_bytes, .stride = row_bytes};
        fill_rows(t, &exact, c->typed, c->in.rows, c->rows);
        in = exact.data;
    } else if (!c->in_place) {
        const buffer guarded = offset_buffer(t, c->rows, row_bytes, HUGE_GUARD, c->in_offset * size);
        fill_rows(t, &guarded, c->typed, c->in.rows, c->rows);
        in = guarded.data;
    }
    t->ops->fake_nvfp4(t->stream, &(fv_fake_nvfp4_args){in, out.data, c->dtype, c->rows, c->cols,
                                                        upload(t, &c->amax, sizeof c->amax)});
    return out;
}

void check_nvfp4_values(trial *t)
{
    static const int widths[] = {16, 1,   15,  17,  64,  8,    24,   33,   100,  512,  7,   520,
                                 31, 128, 250, 256, 257, 1000, 1023, 1024, 4096, 4100, 8200};
    static const int heights[] = {1, 2, 37, 128, 3, 17, 513};
    /* Some make the global scale a power of two or short, so that ties are exact even in 16 bits. */
    static const float ranges[] = {2688, 5.25f, 4.71f, 0, 10.5f * 3, 0.0123f, 21000, 42, 1e-3f, 1, 630};
    nvfp4_case c = {.dtype = t->index % 3,
                    .cols = widths[t->index % FV_COUNT(widths)],
                    .rows = heights[t->index % FV_COUNT(heights)],
                    .in_place = t->index % 5 == 4,
                    .amax = ranges[t->index % FV_COUNT(ranges)]};
    if (t->effort != EFFORT_GPU)
        c.rows = FV_MIN(c.rows, (t->effort == EFFORT_QUICK ? 20000 : 100000) / c.cols);
    if (random_int(t, 0, 1)) {
        c.in_offset = random_int(t, 0, 8);
        c.out_offset = random_int(t, 0, 1) ? c.in_offset : random_int(t, 0, 8);
    }
    prepare(t, &c);
    while (next_target(t)) {
        const buffer out = run_case(t, &c), got = download(t, &out);
        if (!finish(t))
            continue;
        if (t->targets_tried == 1)
            check_twin(t, &c);
        expect_values(t, &c, &got, 0, "output");
        expect_guards(t, &got);
    }
}

/* Over 2^31 elements, in whole blocks and in ragged ones. The types do not depend on the precision, nor the
 * result on the kernels that a GPU uses for products, so once is enough. */
void check_nvfp4_huge(trial *t)
{
    enum { SAMPLES = 4, SAMPLE_ROWS = 2 * PERIOD };
    nvfp4_case c = {.dtype = FV_BF16, .cols = t->index ? 4099 : 4096, .in_place = true, .amax = 5.25f};
    c.rows = (int)((1u << 31) / c.cols) + 1000;
    if (t->activations != (t->targets->backend->host_memory ? FV_F32 : FV_BF16) ||
        t->targets->backend->total_memory < (size_t)12 << 30)
        return;
    prepare(t, &c);
    t->targets_tried = t->target_count - 1;
    if (!next_target(t))
        return;
    const buffer out = run_case(t, &c);
    const int firsts[SAMPLES] = {0, (c.rows - 1000) / 2 - PERIOD, c.rows - 1000 - PERIOD,
                                 c.rows - SAMPLE_ROWS};
    buffer got[SAMPLES], end = buffer_rows(out, c.rows, 0);
    for (int i = 0; i < SAMPLES; i++)
        got[i] = download_rows(t, &out, firsts[i], SAMPLE_ROWS);
    end.margin = out.margin;
    end = download(t, &end);
    if (!finish(t))
        return;
    for (int i = 0; i < SAMPLES; i++)
        expect_values(t, &c, &got[i], firsts[i], "output");
    memset(end.data - end.margin, end.guard, end.margin); /* those were the last row */
    expect_guards(t, &end);
}
