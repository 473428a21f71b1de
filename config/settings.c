#include "config/settings.h"

#include <string.h>

#include "base/ranges.h"
#include "config/text.h"

#define ENGINE(key, kind) #key, offsetof(fv_config, key), FV_ENGINE_SETTINGS, FV_SETTING_##kind
#define SERVER(key, kind) #key, offsetof(fv_config, key), FV_SERVER_SETTINGS, FV_SETTING_##kind

#define MIB 1048576.0
#define TIB (MIB * MIB)
#define DAY 86400e3

/* clang-format off */
const fv_setting fv_all_settings[] = {
    {ENGINE(model, PATH), "M", NULL,
     .help = "a checkpoint's folder, or its Hugging Face name"},
    {SERVER(models, LIST), "M,...", NULL,
     .help = "several models to serve on the one device; requests that name none get `model`, or else the first"},
    {ENGINE(text_tower, SWITCH), NULL, "false",
     .help = "also load the text tower of each model that has one, to embed text"},
    {ENGINE(device, DEVICE), "auto|cpu|cuda[:N]", "auto",
     .help = "where to run; cuda never falls back to the CPU"},
    {ENGINE(precision, CHOICE), "fp32|fp16|bf16|int8|fp8|nvfp4", NULL,
     .help = "arithmetic; bf16 on a GPU and fp32 on a CPU unless set"},
    {ENGINE(keep_layers, LIST), "NAME,...", NULL,
     .help = "layers that int8, fp8 and nvfp4 leave unquantized, of blocks.N.{qkv,proj,up,down}; * matches anything"},
    {ENGINE(quantize_activations, SWITCH), NULL, "false",
     .help = "with nvfp4, round the layers' inputs too, to predict accuracy on FP4 hardware"},
    {ENGINE(kernels, WORD), "NAME", NULL,
     .help = "a set of kernels other than the fastest that the device runs"},
    {ENGINE(jpeg_decoder, CHOICE), "libjpeg-turbo|cuda|nvjpeg", NULL,
     .help = "decode JPEGs on the host or on the GPU, to equal pixels; by default, on whichever is faster"},
    {ENGINE(video_decoder, CHOICE), "auto|ffmpeg|nvdec", "auto",
     .help = "decode video on the host or on the GPU, to equal pixels; auto uses both"},
    {ENGINE(threads, NUMBER), "N", NULL,
     .help = "threads of the CPU back end",
     .allowed = {FV_WHOLE, FV_THREADS_LOW, FV_THREADS_HIGH}},
    {ENGINE(decode_threads, NUMBER), "N", NULL,
     .help = "threads that decode pictures",
     .allowed = {FV_WHOLE, FV_DECODE_THREADS_LOW, FV_DECODE_THREADS_HIGH}},
    {ENGINE(batch_patches, NUMBER), "N", NULL,
     .help = "patches in one batch; a larger picture runs alone",
     .allowed = {FV_WHOLE, FV_BATCH_PATCHES_LOW, FV_BATCH_PATCHES_HIGH}},
    {ENGINE(batch_wait_ms, NUMBER), "TIME", "0",
     .help = "how long an idle device waits for a fuller batch",
     .allowed = {FV_MILLISECONDS, 0, FV_BATCH_WAIT_MS_HIGH}},
    {SERVER(max_pixels, NUMBER), "PIXELS", NULL,
     .help = "the largest resized picture, which sizes the device's memory",
     .allowed = {FV_PIXELS, FV_MAX_PIXELS_LOW, FV_MAX_PIXELS_HIGH}},
    {ENGINE(max_source_pixels, NUMBER), "PIXELS", NULL,
     .help = "the largest picture as stored",
     .allowed = {FV_PIXELS, FV_MAX_SOURCE_PIXELS_LOW, FV_MAX_SOURCE_PIXELS_HIGH}},
    {ENGINE(max_video_seconds, NUMBER), "S", NULL,
     .help = "the longest video, or stretch of one",
     .allowed = {FV_SECONDS, 1, 1e9}},
    {ENGINE(max_video_frames, NUMBER), "N", NULL,
     .help = "frames in that stretch, sampled or not",
     .allowed = {FV_WHOLE, FV_MAX_VIDEO_FRAMES_LOW, FV_MAX_VIDEO_FRAMES_HIGH}},
    {ENGINE(max_video_pixels, NUMBER), "PIXELS", NULL,
     .help = "those frames' pixels together, which bounds decoding time",
     .allowed = {FV_PIXELS, FV_MAX_VIDEO_PIXELS_LOW, FV_MAX_VIDEO_PIXELS_HIGH}},
    {ENGINE(max_sampled_frames, NUMBER), "N", NULL,
     .help = "frames encoded for one video or list of frames",
     .allowed = {FV_WHOLE, FV_MAX_SAMPLED_FRAMES_LOW, FV_MAX_SAMPLED_FRAMES_HIGH}},
    {ENGINE(decode_bytes, NUMBER), "SIZE", NULL,
     .help = "host memory for decoded pixels and decoders",
     .allowed = {FV_BYTES, FV_DECODE_BYTES_LOW, FV_DECODE_BYTES_HIGH}},
    {ENGINE(staging_bytes, NUMBER), "SIZE", NULL,
     .help = "one batch's upload; larger pictures are resized on the host",
     .allowed = {FV_BYTES, FV_STAGING_BYTES_LOW, FV_STAGING_BYTES_HIGH}},
    {ENGINE(video_decoder_bytes, NUMBER), "SIZE", NULL,
     .help = "GPU memory for video decoders; each 256MiB allows one",
     .allowed = {FV_BYTES, FV_VIDEO_DECODER_BYTES_LOW, FV_VIDEO_DECODER_BYTES_HIGH}},
    {ENGINE(watchdog_ms, NUMBER), "TIME", NULL,
     .help = "a GPU that is silent for this long has failed",
     .allowed = {FV_MILLISECONDS, FV_WATCHDOG_MS_LOW, DAY}},
    {SERVER(fault, WORD), "KIND:N", NULL,
     .help = "for drills: alloc fails every Nth allocation; device fails, and hang hangs, the Nth batch"},

    {SERVER(bind, ENDPOINT), "ENDPOINT", "tcp://127.0.0.1:5555",
     .help = "where to listen; port 0 picks a free one"},
    {SERVER(http, ADDRESS), "HOST:PORT", NULL,
     .help = "serve /healthz, /readyz and /metrics there"},
    {SERVER(api, ADDRESS), "HOST:PORT", NULL,
     .help = "serve /v1/embeddings there, as OpenAI does, and a page to try it; implies text_tower"},
    {SERVER(api_key_file, PATH), "FILE", NULL,
     .help = "the keys that open the API, one on each line; SIGHUP rereads it"},
    {SERVER(curve_key, PATH), "FILE", NULL,
     .help = "the server's secret key, from `fovea keygen`; turns on CURVE encryption"},
    {SERVER(curve_clients, PATH), "PATH", NULL,
     .help = "public keys of the clients to admit: a file, or a folder of .key files; SIGHUP rereads it"},
    {SERVER(insecure, SWITCH), NULL, "false",
     .help = "serve anyone who reaches the port, even beyond loopback"},
    {SERVER(log_level, CHOICE), "debug|info|warning|error", "info",
     .help = "the least that is logged"},
    {SERVER(log_format, CHOICE), "plain|json", "plain",
     .help = "json writes one object on each line"},
    {SERVER(io_threads, NUMBER), "N", NULL,
     .help = "threads that move bytes over sockets",
     .allowed = {FV_WHOLE, 1, 64}},
    {SERVER(max_connections, NUMBER), "N", "4096",
     .help = "clients connected at once",
     .allowed = {FV_WHOLE, 1, 1 << 19}},
    {SERVER(max_pending, NUMBER), "N", "16384",
     .help = "one connection's requests in the server at once; beyond it the answer is busy",
     .allowed = {FV_WHOLE, 1, 1 << 20}},
    {SERVER(max_items, NUMBER), "N", "1024",
     .help = "items in one request",
     .allowed = {FV_WHOLE, 1, 1 << 16}},
    {SERVER(max_request_bytes, NUMBER), "SIZE", "1GiB",
     .help = "one request's payloads together",
     .allowed = {FV_BYTES, 1024, TIB}},
    {SERVER(queue_bytes, NUMBER), "SIZE", NULL,
     .help = "payloads and replies held at once; beyond it the answer is busy",
     .allowed = {FV_BYTES, MIB, TIB}},
    {SERVER(allow_priority, SWITCH), NULL, "true",
     .help = "obey requests' priority; off, no client can put itself ahead of another"},
    {SERVER(cache_bytes, NUMBER), "SIZE", "0",
     .help = "keep this much of recent results, and answer repeated items from them",
     .allowed = {FV_BYTES, 0, TIB}},
    {SERVER(shm, SWITCH), NULL, "true",
     .help = "offer replies in shared memory to clients on this host"},
    {SERVER(shm_bytes, NUMBER), "SIZE", NULL,
     .help = "shared memory of all clients together; beyond it replies use the socket",
     .allowed = {FV_BYTES, MIB, TIB}},
    {SERVER(shm_socket, PATH), "PATH", NULL,
     .help = "a file for the socket that hands out shared memory, to reach another container"},
    {SERVER(shm_any_user, SWITCH), NULL, "false",
     .help = "give shared memory to every user, not only the server's own and root"},
    {SERVER(stall_timeout_ms, NUMBER), "TIME", "30s",
     .help = "a client that takes no reply for this long is disconnected once others need the room",
     .allowed = {FV_MILLISECONDS, 100, DAY}},
    {SERVER(drain_timeout_ms, NUMBER), "TIME", "25s",
     .help = "time to finish admitted work after SIGTERM; the rest is cancelled",
     .allowed = {FV_MILLISECONDS, 0, DAY}},
};
/* clang-format on */

const size_t fv_setting_count = FV_COUNT(fv_all_settings);

static const char *suggest(const char *typed, size_t length)
{
    const char *best = NULL;
    size_t least = FV_MAX(length / 3, 1) + 1;
    for (size_t i = 0; i < fv_setting_count; i++) {
        const size_t edits = fv_edit_distance(fv_all_settings[i].key, typed, length);
        if (edits < least) {
            least = edits;
            best = fv_all_settings[i].key;
        }
    }
    return best;
}

const char *fv_setting_suggest(const char *misspelt)
{
    return suggest(misspelt, strlen(misspelt));
}

const fv_setting *fv_setting_find(const char *key, size_t length)
{
    for (const fv_setting *setting = fv_all_settings; setting < fv_all_settings + fv_setting_count;
         setting++) {
        if (fv_is_spelt(setting->key, key, length))
            return setting;
    }
    return NULL;
}

fovea_status fv_setting_require(const char *key, size_t length, const fv_setting **setting, fovea_error *err)
{
    *setting = fv_setting_find(key, length);
    if (*setting)
        return FOVEA_OK;
    const int shown = (int)FV_MIN(length, 80);
    const char *meant = suggest(key, length);
    if (meant)
        return fv_fail(err, FOVEA_BAD_REQUEST, "unknown key \"%.*s\"; did you mean %s?", shown, key, meant);
    return fv_fail(err, FOVEA_BAD_REQUEST, "unknown key \"%.*s\"; `fovea serve --help` lists the keys", shown,
                   key);
}
