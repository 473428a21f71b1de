/* NVIDIA's parser reads a frame's headers on the host, and calls back to have it decoded into one of a ring
 * of surfaces. Making a decoder is slow, so it is kept for the next stream of the same format.
 *
 * NVDEC conceals damage. So every picture's status is read before a frame that may depend on it is mapped,
 * whether or not that picture is wanted itself. */
#include "kernels/cuda/video/nvdec.h"

#include <ffnvcodec/dynlink_cuda.h> /* before the next, which needs its types */
#include <ffnvcodec/dynlink_nvcuvid.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/cuda/runtime/stream.h"

enum {
    MAX_SURFACES = 32,
    SPARE_SURFACES = 2, /* beyond what the stream needs, so that the parser can run ahead of the card */
    POLL_MICROSECONDS = 200,
    NO_FRAME = -1,
};

#define FUNCTIONS(F)           \
    F(cuvidCreateVideoParser)  \
    F(cuvidParseVideoData)     \
    F(cuvidDestroyVideoParser) \
    F(cuvidGetDecoderCaps)     \
    F(cuvidCreateDecoder)      \
    F(cuvidDecodePicture)      \
    F(cuvidGetDecodeStatus)    \
    F(cuvidMapVideoFrame64)    \
    F(cuvidUnmapVideoFrame64)  \
    F(cuvidDestroyDecoder)

#define POINTER(name) t##name *(name);
static struct {
    FUNCTIONS(POINTER)
    bool loaded;
} api;

/* What a decoder is made for. */
typedef struct format {
    cudaVideoCodec codec;
    unsigned width, height; /* as coded */
    int surfaces;
} format;

struct fv_video_decoder {
    fv_backend *backend;
    CUvideodecoder decoder;
    format format;
    unsigned long long mapped;
    bool broken; /* a call has failed, so the next stream gets a new decoder */

    /* Of the present stream. */
    CUvideoparser parser;
    fv_coded_video video;
    size_t most_bytes;
    bool started, failed;
    int parsing;    /* the number of the frame that the parser has */
    int named;      /* how many surfaces have been given that number */
    int last_shown; /* the highest number that the parser has put on display */
    struct {
        int frame;      /* its number, or NO_FRAME */
        bool unchecked; /* nobody has read its picture's status */
    } surfaces[MAX_SURFACES];
};

static void load_library(void)
{
    void *library = dlopen("libnvcuvid.so.1", RTLD_LAZY | RTLD_LOCAL);
#define LOAD(name) &&(api.name = (t##name *)dlsym(library, #name))
    api.loaded = library FUNCTIONS(LOAD);
}

static fovea_status check(fovea_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return api.loaded ? FOVEA_OK
                      : fv_fail(err, FOVEA_UNSUPPORTED,
                                "NVDEC needs the driver's libnvcuvid.so.1; a container has it if "
                                "NVIDIA_DRIVER_CAPABILITIES includes video");
}

static bool reorders(const fv_video_decoder *d)
{
    return d->video.coding == FV_H264 || d->video.coding == FV_HEVC;
}

/* ---- The decoder ---- */

static void drop_decoder(fv_video_decoder *d)
{
    if (d->decoder)
        api.cuvidDestroyDecoder(d->decoder);
    d->decoder = NULL;
    d->broken = false;
}

static bool succeeds(fv_video_decoder *d, CUresult result)
{
    d->broken |= result != CUDA_SUCCESS;
    return result == CUDA_SUCCESS;
}

/* The driver does not tell. This is a little over what it took on an H100. */
static size_t decoder_bytes(const format *f)
{
    const size_t surface = FV_ROUND_UP((size_t)f->width, 256) * FV_ROUND_UP((size_t)f->height, 64) * 2;
    const size_t fixed = f->codec == cudaVideoCodec_H264 || f->codec == cudaVideoCodec_HEVC ? 24 : 64;
    return (size_t)(f->surfaces + 1) * surface + (fixed << 20);
}

static bool card_decodes(const format *f)
{
    CUVIDDECODECAPS caps = {.eCodecType = f->codec, .eChromaFormat = cudaVideoChromaFormat_420};
    return api.cuvidGetDecoderCaps(&caps) == CUDA_SUCCESS && caps.bIsSupported &&
           f->width >= caps.nMinWidth && f->width <= caps.nMaxWidth && f->height >= caps.nMinHeight &&
           f->height <= caps.nMaxHeight && f->width * f->height / 256 <= caps.nMaxMBCount;
}

/* Frames come out at their coded size, so that nothing is scaled. */
static bool provide_decoder(fv_video_decoder *d, const format *f)
{
    if (decoder_bytes(f) > d->most_bytes)
        return false;
    if (d->decoder && f->codec == d->format.codec && f->width == d->format.width &&
        f->height == d->format.height && f->surfaces <= d->format.surfaces &&
        decoder_bytes(&d->format) <= d->most_bytes)
        return true;
    if (!card_decodes(f))
        return false;
    drop_decoder(d);
    d->format = *f;
    CUVIDDECODECREATEINFO info = {
        .ulWidth = f->width,
        .ulHeight = f->height,
        .ulNumDecodeSurfaces = (unsigned)f->surfaces,
        .CodecType = f->codec,
        .ChromaFormat = cudaVideoChromaFormat_420,
        .ulCreationFlags = cudaVideoCreate_PreferCUVID,
        .OutputFormat = cudaVideoSurfaceFormat_NV12,
        .DeinterlaceMode = cudaVideoDeinterlaceMode_Weave,
        .ulTargetWidth = f->width,
        .ulTargetHeight = f->height,
        .ulNumOutputSurfaces = 1,
    };
    if (api.cuvidCreateDecoder(&d->decoder, &info) != CUDA_SUCCESS)
        d->decoder = NULL;
    return d->decoder;
}

/* Waits for a surface's picture, and tells whether it was decoded without an error. NVDEC has no status for
 * VP9 and AV1. */
static bool is_sound(fv_video_decoder *d, int surface)
{
    if (!d->surfaces[surface].unchecked)
        return true;
    d->surfaces[surface].unchecked = false;
    CUVIDGETDECODESTATUS status = {0};
    CUresult result;
    while ((result = api.cuvidGetDecodeStatus(d->decoder, surface, &status)) == CUDA_SUCCESS &&
           status.decodeStatus == cuvidDecodeStatus_InProgress)
        usleep(POLL_MICROSECONDS);
    return result == CUDA_SUCCESS ? status.decodeStatus == cuvidDecodeStatus_Success : !reorders(d);
}

static bool are_all_sound(fv_video_decoder *d)
{
    bool sound = true;
    for (int i = 0; i < MAX_SURFACES; i++)
        sound &= is_sound(d, i);
    return sound;
}

/* ---- The parser's callbacks, which return 0 to stop it ---- */

static int go_on_if(fv_video_decoder *d, bool condition)
{
    d->failed |= !condition;
    return !d->failed;
}

static bool is_as_promised(const CUVIDEOFORMAT *f, const fv_coded_video *video)
{
    return f->progressive_sequence && f->chroma_format == cudaVideoChromaFormat_420 &&
           !f->bit_depth_luma_minus8 && !f->bit_depth_chroma_minus8 && !f->display_area.left &&
           !f->display_area.top && f->display_area.right == video->width &&
           f->display_area.bottom == video->height && f->coded_height % 2 == 0;
}

/* Returns how many surfaces the parser may use. */
static int on_sequence(void *context, CUVIDEOFORMAT *found)
{
    fv_video_decoder *d = context;
    const format f = {found->codec, found->coded_width, found->coded_height,
                      found->min_num_decode_surfaces + SPARE_SURFACES};
    if (!go_on_if(d, !d->started && is_as_promised(found, &d->video) && f.surfaces <= MAX_SURFACES &&
                         provide_decoder(d, &f)))
        return 0;
    d->started = true;
    return d->format.surfaces;
}

static bool lacks_hevc_reference(const CUVIDHEVCPICPARAMS *p, const unsigned char *set, int count)
{
    for (int i = 0; i < FV_MIN(count, 8); i++)
        if (set[i] >= FV_COUNT(p->RefPicIdx) || p->RefPicIdx[set[i]] < 0)
            return true;
    return false;
}

/* The parser makes up references that were lost, and lets VP9 and AV1 change size between keyframes. */
static bool is_regular(const fv_video_decoder *d, const CUVIDPICPARAMS *picture)
{
    const CUVIDH264PICPARAMS *h264 = &picture->CodecSpecific.h264;
    const CUVIDHEVCPICPARAMS *hevc = &picture->CodecSpecific.hevc;
    const CUVIDVP9PICPARAMS *vp9 = &picture->CodecSpecific.vp9;
    const CUVIDAV1PICPARAMS *av1 = &picture->CodecSpecific.av1;
    const unsigned width = (unsigned)d->video.width, height = (unsigned)d->video.height;
    switch (d->video.coding) {
    case FV_H264:
        for (size_t i = 0; i < FV_COUNT(h264->dpb); i++)
            if (h264->dpb[i].not_existing && h264->dpb[i].used_for_reference)
                return false;
        return !picture->field_pic_flag;
    case FV_HEVC:
        return picture->intra_pic_flag ||
               !(lacks_hevc_reference(hevc, hevc->RefPicSetStCurrBefore, hevc->NumPocStCurrBefore) ||
                 lacks_hevc_reference(hevc, hevc->RefPicSetStCurrAfter, hevc->NumPocStCurrAfter) ||
                 lacks_hevc_reference(hevc, hevc->RefPicSetLtCurr, hevc->NumPocLtCurr));
    case FV_VP9: return vp9->width == width && vp9->height == height;
    default: return av1->width == width && av1->height == height;
    }
}

static bool is_surface(const fv_video_decoder *d, int surface)
{
    return d->started && surface >= 0 && surface < d->format.surfaces;
}

static void name_surface(fv_video_decoder *d, int surface)
{
    d->surfaces[surface].frame = d->parsing;
    d->named++;
}

static int on_picture(void *context, CUVIDPICPARAMS *picture)
{
    fv_video_decoder *d = context;
    const int surface = picture->CurrPicIdx;
    if (!go_on_if(d, !d->failed && is_surface(d, surface) && is_regular(d, picture) && is_sound(d, surface) &&
                         succeeds(d, api.cuvidDecodePicture(d->decoder, picture))))
        return 0;
    d->surfaces[surface].unchecked = true;
    d->surfaces[surface].frame = NO_FRAME;
    if (reorders(d))
        name_surface(d, surface);
    return 1;
}

/* A packet of VP9 or AV1 may decode several pictures or none, but shows one, at once. A packet of H.264 or
 * HEVC decodes one and shows it later, in an order that must be the container's. */
static int on_display(void *context, CUVIDPARSERDISPINFO *shown)
{
    fv_video_decoder *d = context;
    if (!go_on_if(d, is_surface(d, shown->picture_index)))
        return 0;
    if (!reorders(d))
        name_surface(d, shown->picture_index);
    const int number = d->surfaces[shown->picture_index].frame;
    const bool in_order = number < 0 || number > d->last_shown;
    d->last_shown = FV_MAX(d->last_shown, number);
    return go_on_if(d, in_order);
}

/* ---- The operations ---- */

static fv_video_decoder *create(fv_backend *b, fovea_error *err)
{
    fv_video_decoder *d = fv_cuda_new(sizeof *d, err);
    if (d)
        d->backend = b;
    return d;
}

static void end_stream(fv_video_decoder *d)
{
    if (d->parser)
        api.cuvidDestroyVideoParser(d->parser);
    d->parser = NULL;
    are_all_sound(d); /* so that no picture of this stream is still being decoded */
    if (d->broken)
        drop_decoder(d);
}

static void destroy(fv_video_decoder *d)
{
    if (!d)
        return;
    fv_cuda_enter(d->backend);
    end_stream(d);
    drop_decoder(d);
    free(d);
}

static bool begin(fv_video_decoder *d, const fv_coded_video *video, size_t most_bytes)
{
    static const cudaVideoCodec codecs[] = {[FV_H264] = cudaVideoCodec_H264,
                                            [FV_HEVC] = cudaVideoCodec_HEVC,
                                            [FV_VP9] = cudaVideoCodec_VP9,
                                            [FV_AV1] = cudaVideoCodec_AV1};
    fv_cuda_enter(d->backend);
    end_stream(d);
    d->video = *video;
    d->most_bytes = most_bytes;
    d->started = d->failed = false;
    d->last_shown = NO_FRAME;
    for (int i = 0; i < MAX_SURFACES; i++)
        d->surfaces[i].frame = NO_FRAME;
    CUVIDPARSERPARAMS parameters = {.CodecType = codecs[video->coding],
                                    .ulMaxNumDecodeSurfaces = 1,
                                    .pUserData = d,
                                    .pfnSequenceCallback = on_sequence,
                                    .pfnDecodePicture = on_picture,
                                    .pfnDisplayPicture = on_display};
    if (check(NULL) != FOVEA_OK || api.cuvidCreateVideoParser(&d->parser, &parameters) != CUDA_SUCCESS)
        d->parser = NULL;
    return d->parser;
}

static bool decode(fv_video_decoder *d, const fv_coded_frame *frame)
{
    fv_cuda_enter(d->backend);
    d->parsing = frame->number;
    d->named = 0;
    CUVIDSOURCEDATAPACKET packet = {
        .flags = CUVID_PKT_ENDOFPICTURE, .payload_size = frame->bytes, .payload = frame->data};
    const bool parsed = api.cuvidParseVideoData(d->parser, &packet) == CUDA_SUCCESS;
    return go_on_if(d, parsed && d->named == 1);
}

static bool map(fv_stream *s, fv_video_decoder *d, int number, fv_pixels *pixels)
{
    fv_cuda_enter(d->backend);
    int surface = 0;
    while (surface < MAX_SURFACES && d->surfaces[surface].frame != number)
        surface++;
    CUVIDPROCPARAMS how = {.progressive_frame = 1, .output_stream = s->handle};
    unsigned pitch = 0;
    if (!go_on_if(d,
                  is_surface(d, surface) && are_all_sound(d) &&
                      succeeds(d, api.cuvidMapVideoFrame64(d->decoder, surface, &d->mapped, &pitch, &how))))
        return false;
    pixels->format = FV_NV12;
    pixels->plane[0] = (const uint8_t *)(uintptr_t)d->mapped; /* NOLINT(performance-no-int-to-ptr) */
    pixels->plane[1] = pixels->plane[0] + (size_t)pitch * d->format.height;
    pixels->stride[0] = pixels->stride[1] = pitch;
    return true;
}

static void unmap(fv_video_decoder *d)
{
    fv_cuda_enter(d->backend);
    go_on_if(d, succeeds(d, api.cuvidUnmapVideoFrame64(d->decoder, d->mapped)));
}

const fv_video_ops fv_nvdec = {check, create, destroy, begin, decode, map, unmap};
