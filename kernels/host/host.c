#include "kernels/host/host.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

typedef struct host_event {
    fv_host *host;
    double time_ms;
} host_event;

void fv_host_init(fv_host *host, const fv_backend_ops *ops, const char *name, const char *kernels)
{
    host->base = (fv_backend){
        .ops = ops,
        .kernels = kernels,
        .activations = FV_F32,
        .weight_formats = 1 << FV_WEIGHTS_FP8 | 1 << FV_WEIGHTS_NVFP4 | 1 << FV_WEIGHTS_INT8,
        .host_memory = true,
        .total_memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE),
    };
    snprintf(host->base.name, sizeof host->base.name, "%s", name);
}

static void *zeroed(size_t bytes, fovea_error *err)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fv_error_set(err, FOVEA_INTERNAL, "out of host memory: could not allocate %zu bytes", bytes);
    return memory;
}

/* Huge pages spare the TLB, and spread evenly over the caches' sets. The kernel may ignore this advice. */
static void prefer_huge_pages(char *block, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)block % page;
    madvise(block + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}

/* calloc leaves a large block's pages untouched until they are used, which aligned_alloc and memset would
 * not. The block's own address is kept just before the aligned one. */
void *fv_host_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err)
{
    (void)b, (void)kind;
    char *block = zeroed(FV_MIN(bytes, (size_t)PTRDIFF_MAX - ALIGNMENT) + ALIGNMENT, err);
    if (!block)
        return NULL;
    if (bytes >= HUGE_PAGE)
        prefer_huge_pages(block, bytes);
    char *aligned = block + ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    ((void **)aligned)[-1] = block;
    return aligned;
}

void fv_host_free(fv_backend *b, fv_memory_kind kind, void *memory)
{
    (void)b, (void)kind;
    if (memory)
        free(((void **)memory)[-1]);
}

void fv_host_copy(fv_stream *s, void *to, const void *from, size_t bytes)
{
    (void)s;
    if (to != from && bytes)
        memcpy(to, from, bytes);
}

void fv_host_memory_used(const fv_backend *b, size_t *weights, size_t *scratch)
{
    const fv_host *host = (const fv_host *)b;
    *weights = host->weight_bytes;
    *scratch = host->scratch_bytes;
}

static fovea_status outcome(const fv_host *host, fovea_error *err)
{
    return host->out_of_memory ? fv_fail_memory(err) : FOVEA_OK;
}

fv_stream *fv_host_stream_create(fv_backend *b, fovea_error *err)
{
    (void)err;
    return (fv_stream *)b;
}

void fv_host_stream_destroy(fv_stream *s)
{
    (void)s;
}

fovea_status fv_host_stream_wait(fv_stream *s, fovea_error *err)
{
    return outcome(fv_host_of(s), err);
}

fv_event *fv_host_event_create(fv_backend *b, fovea_error *err)
{
    host_event *e = zeroed(sizeof *e, err);
    if (e)
        e->host = (fv_host *)b;
    return (fv_event *)e;
}

void fv_host_event_destroy(fv_event *e)
{
    free(e);
}

void fv_host_event_record(fv_stream *s, fv_event *e)
{
    (void)s;
    ((host_event *)e)->time_ms = fv_now_ms();
}

/* Whatever was queued before the event has already run. */
void fv_host_stream_follow(fv_stream *s, fv_event *e)
{
    (void)s, (void)e;
}

fovea_status fv_host_event_wait(fv_event *e, fovea_error *err)
{
    return outcome(((host_event *)e)->host, err);
}

double fv_host_event_elapsed_ms(fv_event *from, fv_event *to)
{
    return ((host_event *)to)->time_ms - ((host_event *)from)->time_ms;
}

/* No host kernel's scratch grows with the rows. */
fv_segments *fv_host_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err)
{
    (void)b;
    fv_host_segments *segments = zeroed(sizeof *segments + (size_t)max_spans * sizeof(fv_span), err);
    if (segments)
        *segments = (fv_host_segments){.heads = heads, .max_rows = max_rows, .max_spans = max_spans};
    return (fv_segments *)segments;
}

void fv_host_segments_set(fv_stream *s, fv_segments *handle, const fv_span *spans, int count)
{
    (void)s;
    fv_host_segments *segments = (fv_host_segments *)handle;
    assert(count <= segments->max_spans);
    segments->count = count;
    for (int i = 0; i < count; i++) {
        assert(spans[i].first + spans[i].rows <= segments->max_rows);
        segments->spans[i] = spans[i];
    }
}

void fv_host_segments_destroy(fv_backend *b, fv_segments *segments)
{
    (void)b;
    free(segments);
}
