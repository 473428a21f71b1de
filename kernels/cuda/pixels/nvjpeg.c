#include "kernels/cuda/pixels/nvjpeg.h"

#ifdef FV_HAVE_NVJPEG
#include <nvjpeg.h>
#include <stdlib.h>

#include "kernels/cuda/runtime/stream.h"
#include "kernels/cuda/runtime/vendor.h"

#define FUNCTIONS(F)                      \
    F(nvjpegCreateEx)                     \
    F(nvjpegDestroy)                      \
    F(nvjpegJpegStateCreate)              \
    F(nvjpegJpegStateDestroy)             \
    F(nvjpegJpegStreamCreate)             \
    F(nvjpegJpegStreamDestroy)            \
    F(nvjpegJpegStreamParseHeader)        \
    F(nvjpegJpegStreamGetFrameDimensions) \
    F(nvjpegDecodeBatchedInitialize)      \
    F(nvjpegDecodeBatchedSupported)       \
    F(nvjpegDecodeBatched)

/* A back end has one of these for as long as it has decoders. */
typedef struct fv_nvjpeg {
    struct {
        FUNCTIONS(FV_VENDOR_POINTER)
    } api;
    nvjpegHandle_t handle;
    int decoders;
} fv_nvjpeg;

struct fv_jpeg_decoder {
    fv_cuda *cuda;
    nvjpegJpegState_t state;
    nvjpegJpegStream_t header;
};

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER; /* guards making and freeing an fv_nvjpeg */

static fovea_status start_library(fv_nvjpeg *library, fovea_error *err)
{
    static const char *const names[] = {FUNCTIONS(FV_VENDOR_NAME) NULL};
    FV_TRY(fv_vendor_load("nvjpeg", names, &library->api, err));
    const unsigned flags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION; /* nearer to libjpeg-turbo */
    nvjpegStatus_t result =
        library->api.nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, NULL, NULL, flags, &library->handle);
    if (result == NVJPEG_STATUS_ARCH_MISMATCH)
        result = library->api.nvjpegCreateEx(NVJPEG_BACKEND_DEFAULT, NULL, NULL, flags, &library->handle);
    return result == NVJPEG_STATUS_SUCCESS
               ? FOVEA_OK
               : fv_fail(err, FOVEA_UNSUPPORTED, "nvJPEG did not start: its status is %d", result);
}

static fv_nvjpeg *hold_library(fv_cuda *cuda, fovea_error *err)
{
    pthread_mutex_lock(&library_lock);
    fv_nvjpeg *library = cuda->nvjpeg ? cuda->nvjpeg : fv_cuda_new(sizeof *library, err);
    if (library && !library->decoders++ && start_library(library, err) != FOVEA_OK) {
        free(library);
        library = NULL;
    }
    if (!cuda->nvjpeg)
        cuda->nvjpeg = library;
    pthread_mutex_unlock(&library_lock);
    return library;
}

static void release_library(fv_cuda *cuda)
{
    pthread_mutex_lock(&library_lock);
    if (!--cuda->nvjpeg->decoders) {
        cuda->nvjpeg->api.nvjpegDestroy(cuda->nvjpeg->handle);
        free(cuda->nvjpeg);
        cuda->nvjpeg = NULL;
    }
    pthread_mutex_unlock(&library_lock);
}

fv_jpeg_decoder *fv_cuda_jpeg_create(fv_backend *b, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    fv_jpeg_decoder *d = fv_cuda_new(sizeof *d, err);
    const fv_nvjpeg *nv = d ? hold_library(cuda, err) : NULL;
    if (!nv) {
        free(d);
        return NULL;
    }
    d->cuda = cuda;
    if (nv->api.nvjpegJpegStateCreate(nv->handle, &d->state) ||
        nv->api.nvjpegJpegStreamCreate(nv->handle, &d->header) ||
        nv->api.nvjpegDecodeBatchedInitialize(nv->handle, d->state, 1, 1, NVJPEG_OUTPUT_RGBI)) {
        fv_cuda_jpeg_destroy(d);
        fv_error_set(err, FOVEA_INTERNAL, "nvJPEG could not make another decoder; try fewer decode threads");
        return NULL;
    }
    return d;
}

bool fv_cuda_jpeg_decode(fv_stream *s, fv_jpeg_decoder *d, const uint8_t *file, size_t bytes, uint8_t *rgb,
                         int width, int height)
{
    const fv_nvjpeg *nv = fv_cuda_enter(&d->cuda->base)->nvjpeg;
    /* The size is checked again, as two parsers might read a strange file differently. */
    unsigned its_width = 0, its_height = 0;
    int refused = 1;
    if (nv->api.nvjpegJpegStreamParseHeader(nv->handle, file, bytes, d->header) ||
        nv->api.nvjpegJpegStreamGetFrameDimensions(d->header, &its_width, &its_height) ||
        nv->api.nvjpegDecodeBatchedSupported(nv->handle, d->header, &refused) || refused ||
        its_width != (unsigned)width || its_height != (unsigned)height)
        return false;

    nvjpegImage_t out = {.pitch = {(size_t)width * 3}};
    out.channel[0] = rgb;
    if (!nv->api.nvjpegDecodeBatched(nv->handle, d->state, &file, &bytes, &out, s->handle))
        return true;
    /* A failure leaves the state unusable until it is initialised again. */
    nv->api.nvjpegDecodeBatchedInitialize(nv->handle, d->state, 1, 1, NVJPEG_OUTPUT_RGBI);
    return false;
}

void fv_cuda_jpeg_destroy(fv_jpeg_decoder *d)
{
    if (!d)
        return;
    const fv_nvjpeg *nv = fv_cuda_enter(&d->cuda->base)->nvjpeg;
    if (d->header)
        nv->api.nvjpegJpegStreamDestroy(d->header);
    if (d->state)
        nv->api.nvjpegJpegStateDestroy(d->state);
    release_library(d->cuda);
    free(d);
}
#endif
