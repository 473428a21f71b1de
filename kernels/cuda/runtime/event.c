#include "kernels/cuda/runtime/event.h"

#include <stdlib.h>

#include "kernels/cuda/runtime/stream.h"

struct fv_event {
    fv_cuda *cuda;
    cudaEvent_t handle;
};

fv_event *fv_cuda_event_create(fv_backend *b, fovea_error *err)
{
    fv_event *e = fv_cuda_new(sizeof *e, err);
    if (!e)
        return NULL;
    e->cuda = fv_cuda_enter(b);
    /* A thread that waits for the event sleeps. Spinning would take a core from the decoders. */
    const cudaError_t result = cudaEventCreateWithFlags(&e->handle, cudaEventBlockingSync);
    if (fv_cuda_status(result, "creating an event", err) == FOVEA_OK)
        return e;
    free(e);
    return NULL;
}

void fv_cuda_event_destroy(fv_event *e)
{
    if (e)
        cudaEventDestroy(e->handle);
    free(e);
}

void fv_cuda_event_record(fv_stream *s, fv_event *e)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaEventRecord(e->handle, s->handle), "recording an event");
}

void fv_cuda_stream_follow(fv_stream *s, fv_event *e)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamWaitEvent(s->handle, e->handle, 0), "ordering streams");
}

fovea_status fv_cuda_event_wait(fv_event *e, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&e->cuda->base);
    fv_cuda_check(cuda, cudaEventSynchronize(e->handle), "running");
    return fv_cuda_first_fault(cuda, err);
}

/* A failure is left for the wait to report. */
bool fv_cuda_event_is_pending(fv_event *e)
{
    fv_cuda_enter(&e->cuda->base);
    return cudaEventQuery(e->handle) == cudaErrorNotReady;
}

double fv_cuda_event_elapsed_ms(fv_event *from, fv_event *to)
{
    float ms = 0;
    fv_cuda *cuda = fv_cuda_enter(&from->cuda->base);
    fv_cuda_check(cuda, cudaEventElapsedTime(&ms, from->handle, to->handle), "timing");
    return ms;
}
