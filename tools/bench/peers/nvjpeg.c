/* Times nvJPEG alone: JPEG files in pinned memory to RGB pixels on the device, in batches.
 *
 *     nvjpeg FILE...
 *
 * Prints "BACKEND BATCH PICTURES_PER_SECOND" for each back end and batch size that can decode all the files,
 * and says on stderr why any other cannot. tools/bench/nvjpeg.py compiles and runs it. */
#include <cuda_runtime_api.h>
#include <nvjpeg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Multiples of seven, the number of JPEG engines in an H100. The CUDA Huffman stage wants over a hundred. */
static const int batch_sizes[] = {14, 56, 112};
static const double enough_seconds = 0.4;
enum { MOST_ROUNDS = 5 };

typedef struct photo {
    unsigned char *file;
    size_t bytes;
    unsigned width, height;
} photo;

/* CUDA and nvJPEG both return 0 for success. */
#define TRY(call) succeeded((int)(call), #call)

static bool succeeded(int status, const char *call)
{
    if (status)
        fprintf(stderr, "%s returned %d\n", call, status);
    return !status;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool read_photo(const char *path, photo *p)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return false;
    }
    fseek(file, 0, SEEK_END);
    p->bytes = (size_t)ftell(file);
    fseek(file, 0, SEEK_SET);
    const bool ok =
        TRY(cudaMallocHost((void **)&p->file, p->bytes)) && fread(p->file, 1, p->bytes, file) == p->bytes;
    fclose(file);
    return ok;
}

/* Fills in the photos' sizes. A back end that declines any of them is out of the race. */
static bool takes_all(nvjpegHandle_t library, photo *photos, int count)
{
    nvjpegJpegStream_t parsed;
    if (!TRY(nvjpegJpegStreamCreate(library, &parsed)))
        return false;
    bool ok = true;
    for (photo *p = photos; ok && p < photos + count; p++) {
        int declined = 0;
        ok = TRY(nvjpegJpegStreamParseHeader(library, p->file, p->bytes, parsed)) &&
             TRY(nvjpegJpegStreamGetFrameDimensions(parsed, &p->width, &p->height)) &&
             TRY(nvjpegDecodeBatchedSupported(library, parsed, &declined)) && !declined;
        if (declined)
            fprintf(stderr, "it declines file %d\n", (int)(p - photos) + 1);
    }
    nvjpegJpegStreamDestroy(parsed);
    return ok;
}

/* The shortest time for a batch that cycles through the photos, or 0 if it fails. */
static double time_batch(nvjpegHandle_t library, const photo *photos, int count, int batch)
{
    const unsigned char **files = calloc(batch, sizeof *files);
    size_t *lengths = calloc(batch, sizeof *lengths);
    nvjpegImage_t *pixels = calloc(batch, sizeof *pixels);
    nvjpegJpegState_t state = NULL;
    bool ok = files && lengths && pixels && TRY(nvjpegJpegStateCreate(library, &state)) &&
              TRY(nvjpegDecodeBatchedInitialize(library, state, batch, 1, NVJPEG_OUTPUT_RGBI));
    for (int i = 0; ok && i < batch; i++) {
        const photo *p = &photos[i % count];
        files[i] = p->file;
        lengths[i] = p->bytes;
        pixels[i].pitch[0] = (size_t)3 * p->width;
        ok = TRY(cudaMalloc((void **)&pixels[i].channel[0], pixels[i].pitch[0] * p->height));
    }

    /* The first round also allocates, so there are always at least two. */
    double shortest = 0, total = 0;
    for (int round = 0; ok && round < MOST_ROUNDS && (round < 2 || total < enough_seconds); round++) {
        const double start = seconds();
        ok = TRY(nvjpegDecodeBatched(library, state, files, lengths, pixels, NULL)) &&
             TRY(cudaDeviceSynchronize());
        const double taken = seconds() - start;
        shortest = round == 0 || taken < shortest ? taken : shortest;
        total += round ? taken : 0;
    }

    for (int i = 0; pixels && i < batch; i++)
        cudaFree(pixels[i].channel[0]);
    if (state)
        nvjpegJpegStateDestroy(state);
    free(pixels);
    free(lengths);
    free(files);
    return ok ? shortest : 0;
}

static void time_backend(const char *name, nvjpegBackend_t backend, photo *photos, int count)
{
    /* With interpolation, chroma is upsampled smoothly, as libjpeg-turbo and fovea do it. */
    nvjpegHandle_t library;
    if (!TRY(nvjpegCreateEx(backend, NULL, NULL, NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &library)))
        return;
    const bool able = takes_all(library, photos, count);
    for (size_t i = 0; able && i < sizeof batch_sizes / sizeof *batch_sizes; i++) {
        const int batch = (batch_sizes[i] + count - 1) / count * count; /* each photo equally often */
        const double taken = time_batch(library, photos, count, batch);
        if (taken > 0)
            printf("%s %d %f\n", name, batch, batch / taken);
    }
    nvjpegDestroy(library);
}

int main(int argc, char **argv)
{
    const int count = argc - 1;
    photo *photos = calloc(argc, sizeof *photos);
    bool ok = photos && count > 0;
    for (int i = 0; ok && i < count; i++)
        ok = read_photo(argv[i + 1], &photos[i]);
    if (ok) {
        time_backend("hardware", NVJPEG_BACKEND_HARDWARE, photos, count);
        time_backend("gpu_hybrid", NVJPEG_BACKEND_GPU_HYBRID, photos, count);
    }
    free(photos);
    return !ok;
}
