#include "tools/check/bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check_resize.h"

enum {
    ROUNDS = 7,
    MAX_COPIES = 32,
    COLD_BYTES = 96 << 20, /* of weights to rotate through: more than any cache holds */
};

/* One line of the report. */
typedef struct result {
    char label[64], fields[200];
    double flops, bytes;    /* the work, in whichever bounds it */
    double us[MAX_TARGETS]; /* a time of 0 means that the target failed */
} result;

typedef struct workload {
    void (*call)(trial *t, const void *context, int number);
    const void *context;
    int calls; /* per round */
    bool recordable;
} workload;

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void run_round(trial *t, const workload *w, fv_graph *graph)
{
    if (graph)
        t->ops->graph_replay(t->stream, graph);
    for (int i = 0; !graph && i < w->calls; i++)
        w->call(t, w->context, i);
}

/* Returns the microseconds per call in the median round, after a round to warm up. */
static double measure(trial *t, const workload *w)
{
    fovea_error err;
    fv_graph *graph = NULL;
    if (w->recordable && t->ops->graph_begin) {
        t->ops->graph_begin(t->stream);
        run_round(t, w, NULL);
        if (!(graph = t->ops->graph_end(t->stream, &err)))
            die("%s: %s", t->name, err.message);
    }
    fv_event *events[ROUNDS + 1];
    for (int i = 0; i <= ROUNDS; i++)
        if (!(events[i] = t->ops->event_create(t->backend, &err)))
            die("%s: %s", t->name, err.message);
    for (int i = 0; i <= ROUNDS; i++) {
        run_round(t, w, graph);
        t->ops->event_record(t->stream, events[i]);
    }
    double times[ROUNDS] = {0};
    if (t->ops->stream_wait(t->stream, &err) == FOVEA_OK)
        for (int i = 0; i < ROUNDS; i++)
            times[i] = t->ops->event_elapsed_ms(events[i], events[i + 1]) * 1e3 / w->calls;
    for (int i = 0; i <= ROUNDS; i++)
        t->ops->event_destroy(events[i]);
    if (graph)
        t->ops->graph_destroy(graph);
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static void report(const bench *b, const char *op, const result *r)
{
    const char *precision = fv_dtype_name(b->blank->precision);
    if (!b->json)
        printf("%-10s%-5s%-46s", op, precision, r->label);
    for (int i = 0; i < b->blank->target_count; i++) {
        const char *kernels = b->blank->targets[i].name;
        if (r->us[i] == 0)
            continue;
        if (b->totals)
            b->totals[i] += r->us[i];
        const double tflops = r->flops / r->us[i] * 1e-6;
        if (b->json)
            printf("{\"op\":\"%s\",\"kernels\":\"%s\",\"precision\":\"%s\",%s,\"us\":%.2f,\"tflops\":%.4g}\n",
                   op, kernels, precision, r->fields, r->us[i], tflops);
        else if (r->bytes)
            printf(" | %s %9.1f us %6.0f GB/s", kernels, r->us[i], r->bytes / r->us[i] * 1e-3);
        else if (r->flops)
            printf(" | %s %9.1f us %6.3g TFLOP/s", kernels, r->us[i], tflops);
        else
            printf(" | %s %9.1f us", kernels, r->us[i]);
    }
    if (!b->json)
        putchar('\n');
    fflush(stdout);
}

/* Enough calls to hide a graph's launch, and no more. */
static int calls_for(const trial *t, double flops)
{
    return t->effort == EFFORT_GPU ? (int)FV_CLAMP(4e11 / flops, 2, 24) : 1;
}

typedef struct attention_work {
    fv_segments *segments;
    fv_attention_args args;
} attention_work;

static void call_attention(trial *t, const void *context, int number)
{
    const attention_work *work = context;
    (void)number;
    t->ops->attention(t->stream, work->segments, &work->args);
}

void bench_attention(const bench *b, int heads, int head_dim, int images, int patches, bool uniform)
{
    trial t = *b->blank;
    const int rows = images * patches, width = heads * head_dim;
    result r = {.flops = 4.0 * rows * patches * width};
    snprintf(r.label, sizeof r.label, "%d heads of %d, %d x %d%s", heads, head_dim, images, patches,
             uniform ? ", uniform" : "");
    snprintf(r.fields, sizeof r.fields,
             "\"heads\":%d,\"head_dim\":%d,\"images\":%d,\"patches\":%d,\"uniform\":%s", heads, head_dim,
             images, patches, uniform ? "true" : "false");
    name_trial(&t, "%s", r.label);
    const table values = random_table(&t, FV_MIN(rows, 1021), 3 * width, PLAIN);
    fv_span *spans = host_alloc(&t, images * sizeof *spans);
    for (int i = 0; i < images; i++)
        spans[i] = (fv_span){i * patches, patches};
    while (next_target(&t)) {
        const attention_work work = {make_segments(&t, heads, rows, images),
                                     {input_matrix(&t, values, rows, 0).matrix,
                                      output_matrix(&t, poison(width), rows, 0).matrix, head_dim,
                                      1 / sqrtf((float)head_dim), uniform ? patches : 0}};
        t.ops->segments_set(t.stream, work.segments, spans, images);
        r.us[t.targets_tried - 1] =
            measure(&t, &(workload){call_attention, &work, calls_for(&t, r.flops), true});
        finish(&t);
    }
    report(b, "attention", &r);
    end_trial(&t);
}

typedef struct linear_work {
    const trial *trial;
    const fv_linear_spec *spec;
    fv_linear *copies[MAX_COPIES];
    fovea_error errors[MAX_COPIES];
    int copy_count;
    fv_linear_args args;
} linear_work;

static void pack_copy(void *context, int index, int worker)
{
    linear_work *work = context;
    (void)worker;
    work->copies[index] =
        work->trial->ops->linear_pack(work->trial->backend, work->spec, &work->errors[index]);
}

static void call_linear(trial *t, const void *context, int number)
{
    const linear_work *work = context;
    t->ops->linear(t->stream, work->copies[number % work->copy_count], &work->args);
}

static void time_layer(const bench *b, trial *t, const linear_data *data, const int *rows, result *results)
{
    const linear_case *c = &data->c;
    const size_t bytes = (size_t)c->inputs * c->outputs * (c->format ? 1 : fv_dtype_size(t->precision));
    linear_work work = {.trial = t, .spec = &data->layer.spec};
    work.copy_count = (int)FV_CLAMP(COLD_BYTES / bytes, 2, t->effort == EFFORT_GPU ? MAX_COPIES : 4);
    fv_pool_run(b->pool, work.copy_count, pack_copy, &work);
    for (int i = 0; i < work.copy_count; i++)
        adopt_layer(t, work.copies[i], c->rows, &work.errors[i]);
    linear_rig rig;
    if (!rig_linear(t, data, &rig))
        return;
    for (int i = 0; rows[i]; i++) {
        run_linear(t, &rig, 0, rows[i]); /* the feeder prepares the norm for every copy */
        work.args = linear_args(&rig, 0, rows[i]);
        const int calls =
            rows[i] > 8192 ? 4 : work.copy_count; /* that many rows flush the cache themselves */
        results[i].us[t->targets_tried - 1] = measure(t, &(workload){call_linear, &work, calls, true});
    }
}

void bench_layer(const bench *b, const char *tower, const char *layer, linear_case c, const int *rows)
{
    const char *format = fv_traits_of(c.format)->name;
    trial t = *b->blank;
    result results[4] = {0};
    for (int i = 0; rows[i]; i++) {
        result *r = &results[i];
        c.rows = rows[i];
        r->flops = 2.0 * c.rows * c.inputs * c.outputs;
        snprintf(r->label, sizeof r->label, "%s %s %s, %d x %d -> %d", tower, layer, format, c.rows, c.inputs,
                 c.outputs);
        snprintf(
            r->fields, sizeof r->fields,
            "\"tower\":\"%s\",\"layer\":\"%s\",\"weights\":\"%s\",\"rows\":%d,\"inputs\":%d,\"outputs\":%d",
            tower, layer, format, c.rows, c.inputs, c.outputs);
    }
    c.weight_type = FV_BF16;
    c.in_padding = c.inputs % 64 ? 64 - c.inputs % 64 : 0;
    c.out_padding = c.outputs % 64 ? 64 - c.outputs % 64 : 0;
    const linear_data data = make_linear(&t, &c);
    while (next_taker(&t, &c)) {
        time_layer(b, &t, &data, rows, results);
        finish(&t);
    }
    for (int i = 0; rows[i]; i++)
        report(b, c.format ? "quantized" : strncmp(layer, "patch", 5) ? "linear" : "patch", &results[i]);
    end_trial(&t);
}

static void call_resize(trial *t, const void *context, int number)
{
    (void)number;
    t->ops->resize(t->stream, context, 1);
}

void bench_resize(const bench *b, const resize_case *c)
{
    trial t = *b->blank;
    result r = {0};
    snprintf(r.label, sizeof r.label, "%s %dx%d to %dx%d", c->name, c->width, c->height, c->to_width,
             c->to_height);
    snprintf(r.fields, sizeof r.fields, "\"source\":\"%s\",\"from\":[%d,%d],\"to\":[%d,%d]", c->name,
             c->width, c->height, c->to_width, c->to_height);
    name_trial(&t, "%s", r.label);
    fv_resize_job job = {.source = random_pixels(&t, c->format, c->width, c->height, c->orientation)};
    job.x = cubic_taps(&t, fv_upright_width(&job.source), c->to_width, 0, c->to_width);
    job.y = cubic_taps(&t, fv_upright_height(&job.source), c->to_height, 0, c->to_height);
    while (next_target(&t)) {
        fv_resize_job uploaded = upload_resize_job(&t, job);
        uploaded.out = device_alloc(&t, (size_t)c->to_width * c->to_height * 3);
        r.us[t.targets_tried - 1] =
            measure(&t, &(workload){call_resize, &uploaded, t.effort == EFFORT_GPU ? 4 : 1, false});
        finish(&t);
    }
    report(b, "resize", &r);
    end_trial(&t);
}

static void call_windows(trial *t, const void *context, int number)
{
    (void)number;
    t->ops->window_attention(t->stream, context);
}

void bench_windows(const bench *b, const char *name, const window_case *c)
{
    trial t = *b->blank;
    const window_data data = make_windows(&t, c);
    const int rows = window_matrix_rows(&data), cols = window_matrix_cols(&data);
    result r = {.flops = 4.0 * rows * cols * c->size,
                .bytes = 4.0 * rows * cols * (double)fv_dtype_size(t.activations)};
    snprintf(r.label, sizeof r.label, "%s%s", name, c->bias_heads ? ", bias" : "");
    snprintf(r.fields, sizeof r.fields, "\"shape\":\"%s\",\"bias\":%s", name,
             c->bias_heads ? "true" : "false");
    const table values = random_table(&t, 1021, c->layout == PLANAR ? cols : 3 * cols, PLAIN);
    while (next_target(&t)) {
        const buffer out = output_matrix(&t, poison(cols), rows, 0);
        const fv_window_args args = upload_windows(&t, &data, values, 0, &out);
        r.us[t.targets_tried - 1] =
            measure(&t, &(workload){call_windows, &args, t.effort == EFFORT_GPU ? 10 : 1, true});
        finish(&t);
    }
    report(b, "windows", &r);
    end_trial(&t);
}

static void call_nvfp4(trial *t, const void *context, int number)
{
    (void)number;
    t->ops->fake_nvfp4(t->stream, context);
}

static void call_copy(trial *t, const void *context, int number)
{
    const fv_fake_nvfp4_args *args = context;
    (void)number;
    t->ops->copy(t->stream, args->out, args->in, args->rows * args->cols * fv_dtype_size(args->dtype));
}

void bench_nvfp4(const bench *b, int rows, int cols)
{
    static const float amax = 3;
    trial t = *b->blank;
    const size_t bytes = (size_t)rows * cols * fv_dtype_size(t.activations);
    result results[2] = {{.bytes = 2 * (double)bytes}, {.bytes = 2 * (double)bytes}};
    for (int i = 0; i < 2; i++) {
        const char *work = i ? "copy" : "quantize";
        snprintf(results[i].label, sizeof results[i].label, "%d x %d, %s", rows, cols, work);
        snprintf(results[i].fields, sizeof results[i].fields, "\"rows\":%d,\"cols\":%d,\"work\":\"%s\"", rows,
                 cols, work);
    }
    name_trial(&t, "%s", results->label);
    const table values = random_table(&t, PERIOD, cols, PLAIN);
    const int calls = t.effort != EFFORT_GPU ? 1 : bytes > 16 << 20 ? 10 : 50;
    while (next_target(&t)) {
        const buffer in = input_matrix(&t, values, rows, 0);
        const fv_fake_nvfp4_args args = {in.data, device_alloc(&t, bytes),       t.activations, rows,
                                         cols,    upload(&t, &amax, sizeof amax)};
        results[0].us[t.targets_tried - 1] = measure(&t, &(workload){call_nvfp4, &args, calls, true});
        results[1].us[t.targets_tried - 1] = measure(&t, &(workload){call_copy, &args, calls, true});
        finish(&t);
    }
    report(b, "nvfp4", &results[0]);
    report(b, "nvfp4", &results[1]);
    end_trial(&t);
}
