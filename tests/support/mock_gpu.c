#include "tests/support/mock_gpu.h"

#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tests/support/mock_stream.h"

mock_controls mock;

static const fv_backend_ops *const cpu = &fv_cpu_backend;

/* What the last `linear` call promised about the next. It belongs to the device, as Hopper's scratch does. */
typedef struct promise {
    const fv_linear *layer; /* null if nothing was promised */
    fv_matrix matrix;
    float *contents; /* a dense copy of the matrix, as that call left it */
} promise;

typedef struct device {
    fv_backend base;
    fv_backend *cpu;
    promise promise;
    atomic_int reservations; /* each may have moved the scratch */
} device;

/* What the mock hands out as an fv_linear. */
typedef struct mock_layer {
    device *device;
    fv_linear *cpu;
    bool has_norm, has_activation;
} mock_layer;

static fv_backend *cpu_of(fv_backend *b)
{
    return ((device *)b)->cpu;
}

/* Counts an object that is about to be made, or fails as the controls ask. */
static bool may_create(fovea_error *err)
{
    if (mock.creations_left-- == 1) {
        fv_error_set(err, FOVEA_INTERNAL, "out of device memory (injected)");
        return false;
    }
    mock.creations++;
    mock.live_objects++;
    return true;
}

static atomic_llong multiplications;

static double work_ms(void)
{
    return (double)multiplications * 1e-9;
}

static fv_backend *open_device(const fv_backend_options *options, fovea_error *err)
{
    if (mock.absent || options->device) {
        fv_error_set(err, FOVEA_UNSUPPORTED, "there is no GPU %d", options->device);
        return NULL;
    }
    mock_reset(mock.times_by_work ? work_ms : fv_now_ms);
    device *d = calloc(1, sizeof *d);
    assert(d);
    d->cpu = cpu->open(&(fv_backend_options){.threads = 1}, err);
    d->base = (fv_backend){.ops = &mock_gpu,
                           .video = mock.video,
                           .name = "Mock GPU",
                           .kernels = "mock",
                           .activations = FV_F32,
                           .weight_formats = d->cpu->weight_formats,
                           .integrated = mock.integrated,
                           .total_memory = mock.total_memory};
    return &d->base;
}

static void close_device(fv_backend *b)
{
    cpu->close(cpu_of(b));
    free(((device *)b)->promise.contents);
    free(b);
}

/* ---- Streams, events and graphs are mock_stream.h's, counted ---- */

static fv_stream *stream_create(fv_backend *b, fovea_error *err)
{
    return may_create(err) ? mock_stream_create(cpu_of(b), (unsigned)mock.creations, &mock.commands_left)
                           : NULL;
}

static void stream_destroy(fv_stream *s)
{
    mock.live_objects -= s != NULL;
    mock_stream_destroy(s);
}

static fv_event *event_create(fv_backend *b, fovea_error *err)
{
    (void)b;
    return may_create(err) ? mock_event_create() : NULL;
}

static void event_destroy(fv_event *e)
{
    mock.live_objects -= e != NULL;
    mock_event_destroy(e);
}

static fv_graph *graph_end(fv_stream *s, fovea_error *err)
{
    fv_graph *g = mock_graph_end(s);
    if (may_create(err))
        return g;
    mock_graph_destroy(g);
    return NULL;
}

static void graph_replay(fv_stream *s, fv_graph *g)
{
    mock.replays++;
    mock_graph_replay(s, g);
}

static void graph_destroy(fv_graph *g)
{
    mock.live_objects -= g != NULL;
    mock_graph_destroy(g);
}

/* ---- Memory ---- */

typedef struct allocation {
    struct allocation *next;
    uint8_t *aligned;
    size_t bytes;
    fv_memory_kind kind;
} allocation;

static pthread_rwlock_t allocations_lock = PTHREAD_RWLOCK_INITIALIZER;
static allocation *allocations;

static void *allocate(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err)
{
    (void)b;
    if (!may_create(err))
        return NULL;
    allocation *made = calloc(1, sizeof *made + bytes + 256);
    assert(made);
    uint8_t *start = (uint8_t *)(made + 1), *aligned = start + -(uintptr_t)start % 256;
    pthread_rwlock_wrlock(&allocations_lock);
    *made = (allocation){allocations, aligned, bytes, kind};
    allocations = made;
    pthread_rwlock_unlock(&allocations_lock);
    *(kind == FV_MEMORY_PINNED ? &mock.pinned_bytes : &mock.device_bytes) += bytes;
    return aligned;
}

static void release(fv_backend *b, fv_memory_kind kind, void *memory)
{
    (void)b;
    if (!memory)
        return;
    pthread_rwlock_wrlock(&allocations_lock);
    allocation **link = &allocations;
    while ((*link)->aligned != memory)
        link = &(*link)->next;
    allocation *found = *link;
    *link = found->next;
    pthread_rwlock_unlock(&allocations_lock);
    assert(found->kind == kind);
    *(kind == FV_MEMORY_PINNED ? &mock.pinned_bytes : &mock.device_bytes) -= found->bytes;
    mock.live_objects--;
    free(found);
}

/* The allocation that holds the range, or null for ordinary memory. No range may run over an allocation's
 * end. */
static const allocation *allocation_of(const void *memory, size_t bytes)
{
    pthread_rwlock_rdlock(&allocations_lock);
    const allocation *b = allocations;
    while (b && (uintptr_t)memory - (uintptr_t)b->aligned > b->bytes)
        b = b->next;
    pthread_rwlock_unlock(&allocations_lock);
    assert(!b || (uintptr_t)memory - (uintptr_t)b->aligned + bytes <= b->bytes);
    return b;
}

static void expect_on_device(const void *memory, size_t bytes)
{
    const allocation *b = allocation_of(memory, bytes);
    assert(b && b->kind == FV_MEMORY_DEVICE);
}

static void expect_taps_on_device(const fv_taps *taps, size_t weight_bytes)
{
    assert((uintptr_t)taps->first % 4 == 0 && (uintptr_t)taps->weights % weight_bytes == 0);
    expect_on_device(taps->first, (size_t)taps->count * sizeof *taps->first);
    expect_on_device(taps->weights, (size_t)taps->count * (size_t)taps->width * weight_bytes);
}

static void memory_used(const fv_backend *b, size_t *weights, size_t *scratch)
{
    cpu->memory_used(((const device *)b)->cpu, weights, scratch);
    *scratch = 0;
}

static fv_linear *linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    if (!may_create(err))
        return NULL;
    mock_layer *layer = malloc(sizeof *layer);
    assert(layer);
    *layer = (mock_layer){(device *)b, cpu->linear_pack(cpu_of(b), spec, err),
                          spec->norm.kind != FV_NORM_NONE, spec->activation != FV_IDENTITY};
    assert(layer->cpu);
    return (fv_linear *)layer;
}

static fovea_status linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err)
{
    ((device *)b)->reservations++;
    return cpu->linear_reserve(cpu_of(b), ((mock_layer *)layer)->cpu, max_rows, err);
}

static void linear_destroy(fv_backend *b, fv_linear *layer)
{
    if (!layer)
        return;
    mock.live_objects--;
    cpu->linear_destroy(cpu_of(b), ((mock_layer *)layer)->cpu);
    free(layer);
}

static fv_segments *segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err)
{
    return may_create(err) ? cpu->segments_create(cpu_of(b), heads, max_rows, max_spans, err) : NULL;
}

static void segments_destroy(fv_backend *b, fv_segments *segments)
{
    mock.live_objects -= segments != NULL;
    cpu->segments_destroy(cpu_of(b), segments);
}

/* ---- The fused-norm promise. It is checked as calls run, so that a graph's replays are checked too. ---- */

static const float *row_of(const fv_matrix *m, int row)
{
    return fv_matrix_rows(*m, row, 1).data;
}

static void make_promise(promise *p, const fv_linear_args *args)
{
    free(p->contents);
    *p = (promise){args->next_layer, args->out, NULL};
    if (!p->layer)
        return;
    const size_t cols = (size_t)p->matrix.cols;
    p->contents = malloc((size_t)p->matrix.rows * cols * sizeof(float));
    assert(p->contents);
    for (int row = 0; row < p->matrix.rows; row++)
        memcpy(p->contents + (size_t)row * cols, row_of(&p->matrix, row), cols * sizeof(float));
}

/* Compares bytes, since a graph's spare rows may hold NaN. */
static bool is_unchanged(const promise *p)
{
    const size_t cols = (size_t)p->matrix.cols;
    for (int row = 0; row < p->matrix.rows; row++)
        if (memcmp(p->contents + (size_t)row * cols, row_of(&p->matrix, row), cols * sizeof(float)) != 0)
            return false;
    return true;
}

/* Returns the rule that a call breaks, or null. */
static const char *broken_rule(const mock_layer *layer, const fv_linear_args *args)
{
    const promise *p = &layer->device->promise;
    const fv_matrix *in = &args->in, *out = &p->matrix;
    if (args->next_layer && (layer->has_norm || layer->has_activation || args->rope.cos_sin))
        return "a call with a norm, an activation or RoPE has a next_layer";
    if (!p->layer)
        return args->norm_prepared ? "norm_prepared is set, but the call before had no next_layer" : NULL;
    if (p->layer != (const fv_linear *)layer)
        return "another layer runs in place of the next_layer";
    if (!args->norm_prepared)
        return "the next_layer is called without norm_prepared";
    if (in->data != out->data || in->rows != out->rows || in->cols != out->cols || in->stride != out->stride)
        return "the next_layer reads another matrix than the call before wrote";
    return is_unchanged(p) ? NULL : "the matrix changed before the next_layer read it";
}

/* `reservations` is the device's count when the call was queued or recorded. */
static void check_promise(const mock_layer *layer, const fv_linear_args *args, int reservations)
{
    const char *rule = reservations == layer->device->reservations
                           ? broken_rule(layer, args)
                           : "linear_reserve came between recording a call and running it";
    if (!rule) {
        atomic_fetch_add_explicit(&mock.kept_promises, args->norm_prepared, memory_order_relaxed);
    } else if (mock.survives_broken_promises) {
        atomic_compare_exchange_strong(&mock.broken_promise, &(const char *){NULL}, rule);
    } else {
        fprintf(stderr, "mock GPU: a promise is broken: %s\n", rule);
        abort();
    }
}

/* ---- Operations: each is checked as it is queued, and run later ---- */

/* The arguments of any operation. Its array of jobs, if it has one, follows. */
typedef struct call {
    void *target;
    const void *source;
    size_t bytes;
    int count, reservations;
    union {
        fv_patchify_args patchify;
        fv_position_args positions;
        fv_linear_args linear;
        fv_attention_args attention;
        fv_window_args windows;
        fv_attention_pool_args attention_pool;
        fv_gather_args gather;
        struct {
            fv_norm kind;
            fv_matrix in, out;
        } norm;
    };
} call;

static void queue(fv_stream *s, mock_command_fn *run, call c, const void *jobs, size_t job_bytes)
{
    mock_queue(s, run, &c, sizeof c, jobs, (size_t)c.count * job_bytes);
}

static const void *jobs_of(const call *c)
{
    return c + 1;
}

static void run_copy(fv_stream *s, const void *arguments)
{
    (void)s;
    const call *c = arguments;
    memcpy(c->target, c->source, c->bytes);
}

static void copy(fv_stream *s, void *to, const void *from, size_t bytes)
{
    if (!allocation_of(to, bytes) || !allocation_of(from, bytes))
        mock.pageable_copies++;
    queue(s, run_copy, (call){.target = to, .source = from, .bytes = bytes}, NULL, 0);
}

static void run_segments_set(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    cpu->segments_set(s, c->target, jobs_of(c), c->count);
}

static void segments_set(fv_stream *s, fv_segments *segments, const fv_span *spans, int count)
{
    queue(s, run_segments_set, (call){.target = segments, .count = count}, spans, sizeof *spans);
}

/* The scratch is spoilt first, so that a resize shows if it reads a block that was not wanted. */
static void run_jpeg(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    const fv_jpeg_job *jobs = jobs_of(c);
    for (int i = 0; i < c->count; i++)
        memset(jobs[i].scratch, 0xA5, fv_jpeg_scratch_bytes(&jobs[i]));
    fv_reference_backend.jpeg(s, jobs, c->count);
}

static void jpeg(fv_stream *s, const fv_jpeg_job *jobs, int count)
{
    for (const fv_jpeg_job *job = jobs; job < jobs + count; job++) {
        assert(((uintptr_t)job->input | (uintptr_t)job->scratch) % 16 == 0);
        expect_on_device(job->input, fv_jpeg_scan_offset(job));
        expect_on_device(job->scratch, fv_jpeg_scratch_bytes(job));
        expect_on_device(job->failed, sizeof *job->failed);
        mock.jpeg_blocks_skipped +=
            fv_jpeg_block_count(job) - job->wanted.width * job->wanted.height * job->mcu_blocks;
    }
    queue(s, run_jpeg, (call){.count = count}, jobs, sizeof *jobs);
}

static size_t pixel_bytes(bool floats)
{
    return floats ? 3 * sizeof(float) : 3;
}

static size_t scratch_bytes(const fv_resize_job *job)
{
    return (size_t)fv_upright_height(&job->source) * (size_t)job->x.count * pixel_bytes(job->floats);
}

/* The CPU needs no scratch, so it is filled with a mark for each job, which the others must leave alone. */
static void run_resize(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    const fv_resize_job *jobs = jobs_of(c);
    for (int i = 0; i < c->count; i++)
        memset(jobs[i].scratch, i, scratch_bytes(&jobs[i]));
    cpu->resize(s, jobs, c->count);
    for (int i = 0; i < c->count; i++)
        assert(jobs[i].scratch[0] == (uint8_t)i &&
               jobs[i].scratch[scratch_bytes(&jobs[i]) - 1] == (uint8_t)i);
}

static void resize(fv_stream *s, const fv_resize_job *jobs, int count)
{
    for (const fv_resize_job *job = jobs; job < jobs + count; job++) {
        expect_on_device(job->source.plane[0], job->source.stride[0] * (size_t)job->source.height);
        expect_taps_on_device(&job->x, job->floats ? sizeof(float) : sizeof(int16_t));
        expect_taps_on_device(&job->y, job->floats ? sizeof(float) : sizeof(int16_t));
        expect_on_device(job->scratch, scratch_bytes(job));
        expect_on_device(job->out, (size_t)job->x.count * (size_t)job->y.count * pixel_bytes(job->floats));
    }
    mock.resizes += count;
    queue(s, run_resize, (call){.count = count}, jobs, sizeof *jobs);
}

static pthread_mutex_t hold_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t hold_changed = PTHREAD_COND_INITIALIZER;
static bool holding;
static int steps;

void mock_hold(bool held)
{
    pthread_mutex_lock(&hold_lock);
    holding = held;
    steps = 0;
    pthread_cond_broadcast(&hold_changed);
    pthread_mutex_unlock(&hold_lock);
}

void mock_step(void)
{
    pthread_mutex_lock(&hold_lock);
    steps++;
    pthread_cond_broadcast(&hold_changed);
    pthread_mutex_unlock(&hold_lock);
}

static void wait_while_held(void)
{
    pthread_mutex_lock(&hold_lock);
    while (holding && !steps)
        pthread_cond_wait(&hold_changed, &hold_lock);
    steps -= holding;
    pthread_mutex_unlock(&hold_lock);
}

static void run_patchify(fv_stream *s, const void *arguments)
{
    wait_while_held();
    const call *c = arguments;
    cpu->patchify(s, &c->patchify, jobs_of(c), c->count);
}

static void patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count)
{
    const size_t patch_bytes = (size_t)args->patch * (size_t)args->patch * pixel_bytes(args->floats);
    for (const fv_patchify_job *job = jobs; job < jobs + count; job++)
        for (int t = 0; t < args->temporal; t++)
            expect_on_device(job->frames[t],
                             (size_t)job->grid.width * (size_t)job->grid.height * patch_bytes);
    mock.batch_sizes[mock.batches % MOCK_LOGGED_BATCHES] = count;
    mock.batches++;
    queue(s, run_patchify, (call){.patchify = *args, .count = count}, jobs, sizeof *jobs);
}

static void run_positions(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    cpu->positions(s, &c->positions, jobs_of(c), c->count);
}

static void positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count)
{
    for (const fv_position_job *job = jobs; args->table && job < jobs + count; job++) {
        expect_taps_on_device(&job->x, sizeof(float));
        expect_taps_on_device(&job->y, sizeof(float));
    }
    queue(s, run_positions, (call){.positions = *args, .count = count}, jobs, sizeof *jobs);
}

static void run_linear(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    const mock_layer *layer = c->source;
    check_promise(layer, &c->linear, c->reservations);
    atomic_fetch_add_explicit(&multiplications,
                              (long long)c->linear.in.rows * c->linear.in.cols * c->linear.out.cols,
                              memory_order_relaxed);
    fv_linear_args plain = c->linear;
    plain.next_layer = NULL;
    plain.norm_prepared = false;
    cpu->linear(s, layer->cpu, &plain);
    make_promise(&layer->device->promise, &c->linear);
}

static void linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args)
{
    const int reservations = ((const mock_layer *)layer)->device->reservations;
    queue(s, run_linear, (call){.source = layer, .reservations = reservations, .linear = *args}, NULL, 0);
}

static void run_norm(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    cpu->norm(s, &c->norm.kind, &c->norm.in, &c->norm.out);
}

static void norm(fv_stream *s, const fv_norm *kind, const fv_matrix *in, const fv_matrix *out)
{
    queue(s, run_norm, (call){.norm = {*kind, *in, *out}}, NULL, 0);
}

static void run_attention(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    cpu->attention(s, c->source, &c->attention);
}

static void attention(fv_stream *s, const fv_segments *segments, const fv_attention_args *args)
{
    assert(!args->uniform_rows || args->qkv.rows % args->uniform_rows == 0);
    call c = {.source = segments, .attention = *args};
    if (args->uniform_rows && mock.marks_uniform_rows)
        c.attention.scale *= 1.001f;
    queue(s, run_attention, c, NULL, 0);
}

static void run_window_attention(fv_stream *s, const void *arguments)
{
    cpu->window_attention(s, &((const call *)arguments)->windows);
}

static void window_attention(fv_stream *s, const fv_window_args *args)
{
    if (args->slots)
        expect_on_device(args->slots, (size_t)args->count * (size_t)args->size * sizeof *args->slots);
    queue(s, run_window_attention, (call){.windows = *args}, NULL, 0);
}

static void run_attention_pool(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    cpu->attention_pool(s, &c->attention_pool, jobs_of(c), c->count);
}

static void attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans, int count)
{
    expect_on_device(args->query, (size_t)args->out.cols * sizeof *args->query);
    queue(s, run_attention_pool, (call){.attention_pool = *args, .count = count}, spans, sizeof *spans);
}

static void run_gather(fv_stream *s, const void *arguments)
{
    cpu->gather(s, &((const call *)arguments)->gather);
}

static void gather(fv_stream *s, const fv_gather_args *args)
{
    expect_on_device(args->rows,
                     (size_t)(args->out.rows * (args->out.cols / args->in.cols)) * sizeof *args->rows);
    queue(s, run_gather, (call){.gather = *args}, NULL, 0);
}

static void run_write_output(fv_stream *s, const void *arguments)
{
    const call *c = arguments;
    const fv_output_job *jobs = jobs_of(c);
    for (int i = 0; i < c->count; i++)
        if (jobs[i].in.rows == mock.poisoned_rows)
            *(float *)jobs[i].in.data = NAN;
    cpu->write_output(s, jobs, c->count);
}

static void write_output(fv_stream *s, const fv_output_job *jobs, int count)
{
    for (const fv_output_job *job = jobs; job < jobs + count; job++) {
        const size_t rows = job->mean ? 1 : (size_t)job->in.rows;
        assert((uintptr_t)job->out % 16 == 0);
        expect_on_device(job->out, rows * fv_encoded_row_bytes(job->encoding, job->dtype, job->in.cols));
        expect_on_device(job->not_finite, sizeof *job->not_finite);
    }
    queue(s, run_write_output, (call){.count = count}, jobs, sizeof *jobs);
}

static bool event_is_pending(fv_event *e)
{
    mock.polls++;
    return mock_event_is_pending(e);
}

const fv_backend_ops mock_gpu = {
    .open = open_device,
    .close = close_device,
    .alloc = allocate,
    .free = release,
    .copy = copy,
    .memory_used = memory_used,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = mock_stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = mock_event_record,
    .stream_follow = mock_stream_follow,
    .event_wait = mock_event_wait,
    .event_is_pending = event_is_pending,
    .event_elapsed_ms = mock_event_elapsed_ms,
    .graph_begin = mock_graph_begin,
    .graph_end = graph_end,
    .graph_replay = graph_replay,
    .graph_destroy = graph_destroy,
    .linear_pack = linear_pack,
    .linear_reserve = linear_reserve,
    .linear_destroy = linear_destroy,
    .segments_create = segments_create,
    .segments_set = segments_set,
    .segments_destroy = segments_destroy,
    .jpeg = jpeg,
    .resize = resize,
    .patchify = patchify,
    .positions = positions,
    .linear = linear,
    .norm = norm,
    .attention = attention,
    .window_attention = window_attention,
    .attention_pool = attention_pool,
    .gather = gather,
    .write_output = write_output,
};
