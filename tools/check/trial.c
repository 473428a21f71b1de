#include "tools/check/trial.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FAILURES_SHOWN = 4, HANG_SECONDS = 20 };

typedef enum possession_kind { MEMORY, LAYER, SEGMENTS } possession_kind;

typedef struct possession {
    struct possession *next;
    possession_kind kind;
    void *thing;
} possession;

target reference;

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER, score_lock = PTHREAD_MUTEX_INITIALIZER;
static char hang_message[400];

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fflush(stdout);
    fputs("fovea-check: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(2);
}

void name_trial(trial *t, const char *format, ...)
{
    const size_t used = strlen(t->name);
    va_list args;
    va_start(args, format);
    vsnprintf(t->name + used, sizeof t->name - used, format, args);
    va_end(args);
}

void fail(trial *t, const char *format, ...)
{
    if (t->failed)
        return;
    t->failed = true;
    pthread_mutex_lock(&score_lock);
    if (t->target->failures++ < FAILURES_SHOWN) {
        va_list args;
        va_start(args, format);
        printf("  FAIL %s %s #%d %s\n       ", t->target->name, fv_dtype_name(t->precision), t->index,
               t->name);
        vprintf(format, args);
        putchar('\n');
        fflush(stdout);
        va_end(args);
    }
    pthread_mutex_unlock(&score_lock);
}

void note_error(trial *t, double share_of_bound)
{
    pthread_mutex_lock(&score_lock);
    t->target->worst = FV_MAX(t->target->worst, share_of_bound);
    pthread_mutex_unlock(&score_lock);
}

static void aim(trial *t, const target *at)
{
    t->backend = at->backend;
    t->ops = at->backend->ops;
    t->stream = at->stream;
}

bool next_target(trial *t)
{
    do {
        if (t->targets_tried == t->target_count)
            return false;
        t->target = &t->targets[t->targets_tried++];
    } while (t->target->broken);
    aim(t, t->target);
    t->failed = false;
    pthread_mutex_lock(&score_lock);
    t->target->trials++;
    pthread_mutex_unlock(&score_lock);
    return true;
}

void use_twin(trial *t)
{
    aim(t, t->target->twin);
}

static void *own(possession **list, possession_kind kind, void *thing)
{
    possession *p = malloc(sizeof *p);
    if (!p || !thing)
        die("out of host memory");
    *p = (possession){*list, kind, thing};
    *list = p;
    return thing;
}

void *host_alloc(trial *t, size_t bytes)
{
    return own(&t->host_memory, MEMORY, malloc(FV_MAX(bytes, 1)));
}

void end_trial(trial *t)
{
    for (possession *p; (p = t->host_memory); free(p)) {
        t->host_memory = p->next;
        free(p->thing);
    }
}

static void report_hang(int signal)
{
    (void)signal;
    _exit(write(STDOUT_FILENO, hang_message, strlen(hang_message)) < 0 ? 2 : 1);
}

void claim_device(trial *t)
{
    if (t->on_device)
        return;
    pthread_mutex_lock(&device_lock);
    t->on_device = true;
    if (t->effort == EFFORT_GPU &&
        !t->backend->host_memory) { /* a kernel that deadlocks would otherwise never be named */
        snprintf(hang_message, sizeof hang_message, "  HANG %s %s #%d %s\n", t->target->name,
                 fv_dtype_name(t->precision), t->index, t->name);
        signal(SIGALRM, report_hang);
        alarm(HANG_SECONDS);
    }
}

void *device_alloc(trial *t, size_t bytes)
{
    claim_device(t);
    if (t->target->arena && t->arena_used + bytes <= ARENA_BYTES) {
        void *memory = t->target->arena + t->arena_used;
        t->arena_used += FV_ROUND_UP(bytes, 256);
        return memory;
    }
    fovea_error err;
    void *memory = t->ops->alloc(t->backend, FV_MEMORY_DEVICE, bytes, &err);
    if (!memory)
        die("%s: %s", t->name, err.message);
    return own(&t->device_things, MEMORY, memory);
}

fv_segments *make_segments(trial *t, int heads, int max_rows, int max_spans)
{
    claim_device(t);
    fovea_error err;
    fv_segments *segments = t->ops->segments_create(t->backend, heads, max_rows, max_spans, &err);
    if (!segments)
        die("%s: %s", t->name, err.message);
    return own(&t->device_things, SEGMENTS, segments);
}

bool adopt_layer(trial *t, fv_linear *layer, int max_rows, const fovea_error *packing)
{
    claim_device(t);
    if (!layer) {
        fail(t, "packing: %s", packing->message);
        return false;
    }
    own(&t->device_things, LAYER, layer);
    fovea_error err;
    if (t->ops->linear_reserve(t->backend, layer, max_rows, &err) != FOVEA_OK) {
        fail(t, "reserving: %s", err.message);
        return false;
    }
    return true;
}

bool finish(trial *t)
{
    claim_device(t);
    fovea_error err;
    if (t->ops->stream_wait(t->stream, &err) != FOVEA_OK) {
        fail(t, "the device failed: %s", err.message);
        t->target->broken = true;
    }
    for (possession *p; (p = t->device_things); free(p)) {
        t->device_things = p->next;
        switch (p->kind) {
        case MEMORY: t->ops->free(t->backend, FV_MEMORY_DEVICE, p->thing); break;
        case LAYER: t->ops->linear_destroy(t->backend, p->thing); break;
        case SEGMENTS: t->ops->segments_destroy(t->backend, p->thing); break;
        }
    }
    alarm(0);
    t->arena_used = 0;
    t->on_device = false;
    pthread_mutex_unlock(&device_lock);
    return !t->failed;
}
