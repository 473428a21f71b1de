#include <math.h>
#include <stdio.h>

#include "tools/check/check_resize.h"
#include "tools/check/checks.h"

enum { FORMATS = FV_JFIF + 1, ORIENTATIONS = 8, MAX_JOBS = 150 };

static double cubic(double x)
{
    x = fabs(x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

fv_taps cubic_taps(trial *t, int source, int resized, int crop, int count)
{
    const double step = (double)source / resized, stretch = FV_MAX(step, 1);
    const int width = source == resized && t->index % 2 ? 1 : FV_MIN(source, 2 * (int)ceil(2 * stretch) + 1);
    int32_t *first = host_alloc(t, count * sizeof *first);
    double *exact = host_alloc(t, (size_t)count * width * sizeof *exact), largest = 0;
    for (int i = 0; i < count; i++) {
        const double centre = (crop + i + 0.5) * step;
        double *row = exact + (size_t)i * width, sum = 0;
        first[i] = FV_CLAMP((int)centre - width / 2, 0, source - width);
        for (int k = 0; k < width; k++)
            sum += row[k] = cubic((first[i] + k + 0.5 - centre) / stretch);
        for (int k = 0; k < width; k++) {
            row[k] /= sum;
            largest = FV_MAX(largest, row[k]);
        }
    }
    int shift = 1;
    while (shift < 22 && largest * (2 << shift) < INT16_MAX)
        shift++;
    int16_t *weights = host_alloc(t, (size_t)count * width * sizeof *weights);
    for (size_t i = 0; i < (size_t)count * width; i++)
        weights[i] = (int16_t)lround(exact[i] * (1 << shift));
    return (fv_taps){count, width, first, weights, shift};
}

static size_t plane_row_bytes(const fv_pixels *p, int plane)
{
    const size_t width = p->width, pairs = FV_DIV_UP(width, 2);
    switch (p->format) {
    case FV_NV12:
    case FV_NV21: return plane == 0 ? width : plane == 1 ? 2 * pairs : 0;
    case FV_I420: return plane == 0 ? width : pairs;
    case FV_JFIF: return plane && p->half_width ? pairs : width;
    case FV_YUYV:
    case FV_UYVY: return plane ? 0 : 4 * pairs;
    case FV_GRAY: return plane ? 0 : width;
    case FV_RGBA:
    case FV_BGRA: return plane ? 0 : 4 * width;
    default: return plane ? 0 : 3 * width;
    }
}

/* The last row has no padding. */
static size_t plane_bytes(const fv_pixels *p, int plane)
{
    const size_t rows =
        plane && (p->format != FV_JFIF || p->half_height) ? FV_DIV_UP(p->height, 2) : p->height;
    return (rows - 1) * p->stride[plane] + plane_row_bytes(p, plane);
}

fv_pixels random_pixels(trial *t, fv_pixel_format format, int width, int height, int orientation)
{
    static const fv_yuv_matrix matrices[] = {
        {16, 76309, 104597, 25675, 53279, 132201}, /* BT.601, limited range */
        {0, 65536, 103206, 12276, 30679, 121609},  /* BT.709, full range */
    };
    fv_pixels p = {.format = format, .width = width, .height = height, .orientation = orientation};
    p.yuv = PICK(t, matrices);
    p.half_width = random_int(t, 0, 1);
    p.half_height = random_int(t, 0, 1);
    for (int plane = 0; plane < 3 && plane_row_bytes(&p, plane); plane++) {
        p.stride[plane] = plane_row_bytes(&p, plane) + (t->index % 2 ? random_int(t, 0, 9) : 0);
        if (format == FV_JFIF && plane == 2)
            p.stride[2] = p.stride[1];
        p.plane[plane] = random_bytes(t, plane_bytes(&p, plane));
    }
    return p;
}

static fv_taps upload_taps(trial *t, fv_taps taps, bool floats)
{
    taps.first = upload(t, taps.first, taps.count * sizeof(int32_t));
    taps.weights =
        upload(t, taps.weights, (size_t)taps.count * taps.width * (floats ? sizeof(float) : sizeof(int16_t)));
    return taps;
}

fv_resize_job upload_resize_job(trial *t, fv_resize_job job)
{
    for (int plane = 0; plane < 3 && job.source.plane[plane]; plane++)
        job.source.plane[plane] = upload(t, job.source.plane[plane], plane_bytes(&job.source, plane));
    job.x = upload_taps(t, job.x, job.floats);
    job.y = upload_taps(t, job.y, job.floats);
    const size_t scratch = job.floats ? sizeof(float) * fv_axis_down(&job).taps->count * job.source.width
                                      : (size_t)fv_upright_height(&job.source) * job.x.count;
    if (!t->backend->host_memory)
        job.scratch = device_alloc(t, 3 * scratch);
    return job;
}

/* Shrinks a little or a lot, enlarges, or keeps the size; a third of the time, it also crops. */
static fv_taps random_axis(trial *t, int source)
{
    const int sizes[] = {source, source / 9 + 1, random_int(t, 1, source), source * 2 / 3 + 1,
                         random_int(t, source, FV_MIN(3 * source, source + 200))};
    const int resized = PICK(t, sizes), crop = random_int(t, 0, 2) ? 0 : random_int(t, 0, resized / 3);
    return cubic_taps(t, source, resized, crop, resized - 2 * crop);
}

static fv_resize_job random_job(trial *t, int number, int width, int height)
{
    const int orientation = number / FORMATS % ORIENTATIONS + 1;
    fv_resize_job job = {0};
    job.source =
        random_pixels(t, number % FORMATS, width, height, orientation == 1 ? t->index % 2 : orientation);
    job.x = random_axis(t, fv_upright_width(&job.source));
    job.y = random_axis(t, fv_upright_height(&job.source));
    return job;
}

/* The first trials have many small pictures, in every format and orientation; the rest one or two large. */
static int choose_jobs(trial *t, fv_resize_job *jobs)
{
    static const int small[] = {1, 2, 3, 4, 5, 7, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 100, 129};
    static const int large[][2] = {{640, 480}, {1283, 721}, {9001, 19}, {21, 5003}, {1920, 1080}};
    if (t->index < 4) {
        const int count = t->index % 2 ? MAX_JOBS : FORMATS * ORIENTATIONS;
        for (int i = 0; i < count; i++) {
            const int width = PICK(t, small);
            jobs[i] = random_job(t, i, width, PICK(t, small));
        }
        return count;
    }
    const int count = 1 + t->index % 2;
    for (int i = 0; i < count; i++) {
        const int *size = large[(t->index + i) % (FV_COUNT(large) - (t->effort != EFFORT_GPU))];
        jobs[i] = random_job(t, t->index * 10 + i * 28, size[0], size[1]);
    }
    if (t->index % 4 == 0) { /* a whole side becomes two pixels: thousands of taps */
        jobs->x = cubic_taps(t, fv_upright_width(&jobs->source), 2, 0, 2);
    } else if (t->index % 7 == 0) {
        jobs->y = cubic_taps(t, fv_upright_height(&jobs->source), 2, 0, 2);
    }
    return count;
}

static buffer picture(const fv_resize_job *job, uint8_t *data)
{
    const size_t row_bytes = (size_t)job->x.count * 3 * (job->floats ? sizeof(float) : 1);
    return (buffer){.data = data, .rows = job->y.count, .row_bytes = row_bytes, .stride = row_bytes};
}

static const char *describe(trial *t, const fv_resize_job *job, int number)
{
    enum { ROOM = 160 };
    const fv_pixels *p = &job->source;
    char *text = host_alloc(t, ROOM);
    snprintf(text, ROOM, "job %d (format %d, orientation %d, %dx%d to %dx%d, %d and %d taps)", number,
             p->format, p->orientation, p->width, p->height, job->x.count, job->y.count, job->x.width,
             job->y.width);
    return text;
}

static void expect_picture(trial *t, const fv_resize_job *job, uint8_t *data, int number)
{
    const buffer got = picture(job, data), expected = picture(job, job->out);
    expect_same(t, &got, &expected, 0, describe(t, job, number));
}

static size_t out_bytes(const fv_resize_job *job)
{
    return picture(job, NULL).row_bytes * job->y.count;
}

static void check_alone(trial *t, const fv_resize_job *job, int number)
{
    fv_resize_job alone = *job;
    fovea_error err;
    alone.out = host_alloc(t, out_bytes(job));
    if (fv_cpu_resize(&alone, &err) == FOVEA_OK)
        expect_picture(t, job, alone.out, number);
    else
        fail(t, "fv_cpu_resize: %s", err.message);
}

static void check_jobs(trial *t, fv_resize_job *jobs, int count)
{
    fv_resize_job uploaded[MAX_JOBS];
    buffer out[MAX_JOBS];
    name_trial(t, "%d jobs", count);
    for (int i = 0; i < count; i++)
        jobs[i].out = host_alloc(t, out_bytes(&jobs[i]));
    reference.backend->ops->resize(reference.stream, jobs, count);

    while (next_target(t)) {
        for (int i = 0; i < count; i++) {
            uploaded[i] = upload_resize_job(t, jobs[i]);
            out[i] = output_bytes(t, out_bytes(&jobs[i]));
            uploaded[i].out = out[i].data;
        }
        t->ops->resize(t->stream, uploaded, count);
        for (int i = 0; i < count; i++)
            out[i] = download(t, &out[i]);
        if (!finish(t))
            continue;
        for (int i = 0; i < count; i++) {
            expect_picture(t, &jobs[i], out[i].data, i);
            expect_guards(t, &out[i]);
            if (t->targets_tried == 1)
                check_alone(t, &jobs[i], i);
        }
    }
}

void check_resize(trial *t)
{
    fv_resize_job jobs[MAX_JOBS];
    check_jobs(t, jobs, choose_jobs(t, jobs));
}

/* A third of the weight is no short binary fraction, so that products and sums must be rounded. */
static fv_taps float_taps(trial *t, fv_taps taps)
{
    const size_t count = (size_t)taps.count * taps.width;
    float *weights = host_alloc(t, count * sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weights[i] = ldexpf(((const int16_t *)taps.weights)[i], -taps.shift) / 3;
    return (fv_taps){taps.count, taps.width, taps.first, weights, 0};
}

void check_resize_floats(trial *t)
{
    fv_resize_job jobs[MAX_JOBS];
    const int count = choose_jobs(t, jobs);
    for (fv_resize_job *job = jobs; job < jobs + count; job++) {
        job->floats = true;
        job->x = float_taps(t, job->x);
        job->y = float_taps(t, job->y);
    }
    check_jobs(t, jobs, count);
}
