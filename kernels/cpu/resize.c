/* Resizes in the stored picture's own coordinates, so that memory is read in order whatever the orientation.
 * Stored rows stream through a ring of as many lines as one output needs. To filter is to resample along a
 * line, and to blend is to resample across lines. The upright picture's horizontal pass must come first, so
 * most pictures are filtered as they enter the ring and then blended, while a picture that is stored on its
 * side is blended first. Only the small result is mirrored or transposed. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cpu.h"

typedef struct resizer {
    const fv_resize_kernel *kernel;
    const fv_resize_job *job;
    bool sideways;
    fv_stored_axis along, down;
    fv_range used;  /* the stored columns that the taps reach */
    fv_taps padded; /* `along`, counted from the first used column, and padded for the kernel */

    int ring_size, next_row; /* the ring holds the stored rows just before the next */
    const uint8_t **ring, **window;
    int16_t *weights; /* of the window */
    uint8_t *ring_lines, *wide_lines, *narrow_lines;
    size_t wide, narrow; /* the room for a line before filtering, and after */
} resizer;

static int upright_index(const fv_stored_axis *a, int index)
{
    return a->mirrored ? a->taps->count - 1 - index : index;
}

static int first_input(const fv_stored_axis *a, int index)
{
    return fv_first_stored(a, upright_index(a, index));
}

static void copy_weights(const fv_stored_axis *a, int index, int16_t *out)
{
    const int width = a->taps->width;
    const int16_t *weights = (const int16_t *)a->taps->weights + (size_t)upright_index(a, index) * width;
    for (int k = 0; k < width; k++)
        out[k] = weights[a->mirrored ? width - 1 - k : k];
}

static float float_weight(const fv_stored_axis *a, int index, int k)
{
    return fv_stored_weight(a, upright_index(a, index), k);
}

static resizer plan(const fv_resize_kernel *kernel, const fv_resize_job *job)
{
    resizer r = {.kernel = kernel,
                 .job = job,
                 .sideways = job->source.orientation >= 5,
                 .along = fv_axis_along(job),
                 .down = fv_axis_down(job)};
    const fv_taps *taps = r.along.taps;
    r.used.first = first_input(&r.along, 0) / 2 * 2; /* where a chroma sample starts */
    r.used.count = first_input(&r.along, taps->count - 1) + taps->width - r.used.first;
    r.padded = (fv_taps){FV_ROUND_UP(taps->count, FV_TAP_GROUP), FV_ROUND_UP(taps->width, FV_TAP_GROUP),
                         .shift = taps->shift};
    r.ring_size = r.down.taps->width + FV_LINE_GROUP;
    r.wide = FV_ROUND_UP((size_t)r.used.count * 3 + FV_LINE_SLACK, 64);
    r.narrow = FV_ROUND_UP((size_t)r.padded.count * 3 + FV_LINE_SLACK, 64);
    return r;
}

/* Returns the one block that holds all the scratch. */
static void *allocate(resizer *r)
{
    const size_t ring_line = !r->sideways ? r->narrow : r->job->source.format == FV_RGB ? 0 : r->wide;
    const size_t sizes[] = {
        r->ring_size * sizeof *r->ring,
        r->ring_size * sizeof *r->window,
        r->ring_size * sizeof *r->weights,
        r->padded.count * sizeof(int32_t),
        (size_t)r->padded.count * r->padded.width * sizeof(int16_t),
        r->ring_size * ring_line,
        FV_LINE_GROUP * r->wide,
        FV_LINE_GROUP * r->narrow,
    };
    size_t at[FV_COUNT(sizes) + 1] = {0};
    for (size_t i = 0; i < FV_COUNT(sizes); i++)
        at[i + 1] = at[i] + FV_ROUND_UP(sizes[i], 64);
    uint8_t *block = fv_host_alloc(NULL, FV_MEMORY_DEVICE, at[FV_COUNT(sizes)], NULL);
    if (!block)
        return NULL;
    int32_t *first = (int32_t *)(block + at[3]);
    int16_t *weights = (int16_t *)(block + at[4]);
    for (int i = 0; i < r->along.taps->count; i++) {
        first[i] = first_input(&r->along, i) - r->used.first;
        copy_weights(&r->along, i, weights + (size_t)i * r->padded.width);
    }
    r->ring = (const uint8_t **)block;
    r->window = (const uint8_t **)(block + at[1]);
    r->weights = (int16_t *)(block + at[2]);
    r->padded.first = first;
    r->padded.weights = weights;
    r->ring_lines = block + at[5];
    r->wide_lines = block + at[6];
    r->narrow_lines = block + at[7];
    return block;
}

/* Returns the used columns of a stored row as RGB. They are not copied if they are RGB already and `slack`
 * more bytes can be read after them. */
static const uint8_t *rgb_line(const resizer *r, int y, size_t slack, uint8_t *room)
{
    const fv_pixels *p = &r->job->source;
    const size_t after =
        (p->height - 1 - y) * p->stride[0] + (size_t)(p->width - r->used.first - r->used.count) * 3;
    if (p->format == FV_RGB && after >= slack)
        return p->plane[0] + y * p->stride[0] + (size_t)r->used.first * 3;
    r->kernel->convert(p, y, r->used, room);
    return room;
}

static void admit_row(resizer *r)
{
    const int y = r->next_row++, slot = y % r->ring_size;
    r->ring[slot] =
        rgb_line(r, y, 0, r->job->source.format == FV_RGB ? NULL : r->ring_lines + slot * r->wide);
}

static void admit_filtered_rows(resizer *r)
{
    const uint8_t *in[FV_LINE_GROUP];
    uint8_t *out[FV_LINE_GROUP];
    for (int i = 0; i < FV_LINE_GROUP; i++) {
        const int y = r->next_row++, slot = y % r->ring_size;
        in[i] = rgb_line(r, FV_MIN(y, r->down.length - 1), FV_LINE_SLACK, r->wide_lines + i * r->wide);
        r->ring[slot] = out[i] = r->ring_lines + slot * r->narrow;
    }
    r->kernel->filter(in, &r->padded, out);
}

static void blend_line(resizer *r, int line, int pixels, uint8_t *out)
{
    const int first = first_input(&r->down, line), width = r->down.taps->width;
    r->next_row = FV_MAX(r->next_row, first);
    while (r->next_row < first + width)
        (r->sideways ? admit_row : admit_filtered_rows)(r);
    for (int k = 0; k < width; k++)
        r->window[k] = r->ring[(first + k) % r->ring_size];
    r->window[width] = r->window[0]; /* its weight is zero */
    copy_weights(&r->down, line, r->weights);
    r->kernel->blend(r->window, r->weights, FV_ROUND_UP(width, 2), r->down.taps->shift, (size_t)pixels * 3,
                     out);
}

static uint8_t *destination(const resizer *r, int line)
{
    return r->job->out + upright_index(&r->down, line) * r->down.step;
}

/* Writes finished lines to a result that is transposed, mirrored or both. */
static void scatter(const resizer *r, int line, int count)
{
    const fv_stored_axis along = r->along;
    const ptrdiff_t line_step = r->down.mirrored ? -r->down.step : r->down.step, pixels = along.taps->count;
    const uint8_t *lines = r->narrow_lines;
    const size_t narrow = r->narrow;
    uint8_t *corner = destination(r, line);
    for (ptrdiff_t x = 0; x < pixels; x++)
        for (int i = 0; i < count; i++)
            memcpy(corner + i * line_step + (along.mirrored ? pixels - 1 - x : x) * along.step,
                   lines + i * narrow + 3 * x, 3);
}

static void resize_upright(resizer *r, fv_range lines)
{
    for (int line = lines.first; line < lines.first + lines.count; line++) {
        blend_line(r, line, r->along.taps->count, r->along.mirrored ? r->narrow_lines : destination(r, line));
        if (r->along.mirrored)
            scatter(r, line, 1);
    }
}

static void resize_sideways(resizer *r, fv_range lines)
{
    const uint8_t *blended[FV_LINE_GROUP];
    uint8_t *filtered[FV_LINE_GROUP];
    for (int i = 0; i < FV_LINE_GROUP; i++) {
        blended[i] = r->wide_lines + i * r->wide;
        filtered[i] = r->narrow_lines + i * r->narrow;
    }
    for (int line = lines.first, end = line + lines.count; line < end; line += FV_LINE_GROUP) {
        const int count = FV_MIN(FV_LINE_GROUP, end - line);
        for (int i = 0; i < count; i++)
            blend_line(r, line + i, r->used.count, r->wide_lines + i * r->wide);
        r->kernel->filter(blended, &r->padded, filtered);
        scatter(r, line, count);
    }
}

/* With floats, every orientation blends first. */
static void blend_floats(const resizer *r, int line, uint8_t *room, float *sums)
{
    const size_t count = (size_t)r->used.count * 3;
    const int first = first_input(&r->down, line);
    memset(sums, 0, count * sizeof *sums);
    for (int k = 0; k < r->down.taps->width; k++) {
        const float weight = float_weight(&r->down, line, k);
        const uint8_t *samples = rgb_line(r, first + k, 0, room);
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            sums[i] += weight * (float)samples[i];
    }
}

static void filter_floats(const resizer *r, int line, const float *blended)
{
    float *out = (float *)r->job->out + upright_index(&r->down, line) * r->down.step;
    for (int x = 0; x < r->along.taps->count; x++) {
        const float *pixel = blended + (size_t)(first_input(&r->along, x) - r->used.first) * 3;
        float sums[3] = {0};
        for (int k = 0; k < r->along.taps->width; k++, pixel += 3) {
            const float weight = float_weight(&r->along, x, k);
            sums[0] += weight * pixel[0];
            sums[1] += weight * pixel[1];
            sums[2] += weight * pixel[2];
        }
        memcpy(out + upright_index(&r->along, x) * r->along.step, sums, sizeof sums);
    }
}

static bool resize_floats(const resizer *r, fv_range lines)
{
    float *blended = malloc(r->wide * (sizeof *blended + 1)); /* a line of floats, and one of bytes */
    if (!blended)
        return false;
    for (int line = lines.first; line < lines.first + lines.count; line++) {
        blend_floats(r, line, (uint8_t *)(blended + r->wide), blended);
        filter_floats(r, line, blended);
    }
    free(blended);
    return true;
}

/* False if memory ran out. */
static bool resize_band(const fv_resize_kernel *kernel, const fv_resize_job *job, int bands, int band)
{
    resizer r = plan(kernel, job);
    const fv_range lines = fv_share(r.down.taps->count, 16, bands, band);
    if (lines.count <= 0)
        return true;
    if (job->floats)
        return resize_floats(&r, lines);
    void *scratch = allocate(&r);
    if (scratch)
        (r.sideways ? resize_sideways : resize_upright)(&r, lines);
    fv_host_free(NULL, FV_MEMORY_DEVICE, scratch);
    return scratch != NULL;
}

fovea_status fv_cpu_resize(const fv_resize_job *job, fovea_error *err)
{
    return resize_band(fv_select_kernels(NULL, FV_F32, NULL)->resize, job, 1, 0) ? FOVEA_OK
                                                                                 : fv_fail_memory(err);
}

typedef struct resize_call {
    fv_cpu *cpu;
    const fv_resize_job *jobs;
    int bands;
} resize_call;

static void run_band(void *context, int index, int worker)
{
    const resize_call *call = context;
    (void)worker;
    if (!resize_band(call->cpu->kernels->resize, &call->jobs[index / call->bands], call->bands,
                     index % call->bands))
        call->cpu->host.out_of_memory = true;
}

void fv_cpu_resize_jobs(fv_stream *s, const fv_resize_job *jobs, int count)
{
    fv_cpu *cpu = fv_cpu_of(s);
    resize_call call = {cpu, jobs, cpu->threads}; /* one picture may dwarf the others, so all are cut up */
    fv_pool_run(cpu->pool, count * call.bands, run_band, &call);
}
