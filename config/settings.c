#include "config/settings.h"

#include <ctype.h>
#include <string.h>

#define ENGINE(key, kind) #key, offsetof(fv_config, key), FV_CONFIG_ENGINE, FV_OPTION_##kind
#define SERVER(key, kind) #key, offsetof(fv_config, key), FV_CONFIG_SERVER, FV_OPTION_##kind

#define MIB 1048576.0
#define TIB (MIB * MIB)
#define DAY 86400e3

/* clang-format off */
const fv_option fv_options[] = {
    {ENGINE(model, PATH), "M", NULL,
     .help = "a checkpoint's folder, or its Hugging Face name"},
    {ENGINE(device, DEVICE), "auto|cpu|cuda[:N]", "auto",
     .help = "where to run; cuda never falls back to the CPU"},
    {ENGINE(precision, CHOICE), "fp32|fp16|bf16|fp8|nvfp4", NULL,
     .help = "arithmetic; bf16 on a GPU and fp32 on a CPU unless set"},
    {ENGINE(keep_layers, LIST), "NAME,...", NULL,
     .help = "layers that fp8 and nvfp4 leave unquantized, of blocks.N.{qkv,proj,up,down}; * matches anything"},
    {ENGINE(quantize_activations, SWITCH), "", "false",
     .help = "with nvfp4, round the layers' inputs too, to predict accuracy on FP4 hardware"},
    {ENGINE(kernels, WORD), "NAME", NULL,
     .help = "a set of kernels other than the fastest that the device runs"},
    {ENGINE(jpeg_decoder, CHOICE), "libjpeg-turbo|nvjpeg", NULL,
     .help = "nvjpeg decodes on the GPU, to slightly different pixels"},
    {ENGINE(threads, COUNT), "N", NULL,
     .help = "threads of the CPU back end", 1, 1024},
    {ENGINE(decode_threads, COUNT), "N", NULL,
     .help = "threads that decode pictures", 1, 1024},
    {ENGINE(batch_patches, COUNT), "N", NULL,
     .help = "patches in one batch; a larger picture runs alone", 1, 1 << 24},
    {ENGINE(batch_wait_ms, DURATION), "TIME", "0",
     .help = "how long an idle device waits for a fuller batch", 0, 60e3},
    {SERVER(max_pixels, PIXELS), "PIXELS", NULL,
     .help = "the largest resized picture, which sizes the device's memory", 1, 1 << 30},
    {ENGINE(max_source_pixels, PIXELS), "PIXELS", NULL,
     .help = "the largest picture as stored", 1, 4e9},
    {ENGINE(max_video_seconds, COUNT), "N", NULL,
     .help = "the longest video", 1, 1e9},
    {ENGINE(max_video_frames, COUNT), "N", NULL,
     .help = "frames in a video file, sampled or not", 1, 1e8},
    {ENGINE(max_video_pixels, PIXELS), "PIXELS", NULL,
     .help = "those frames' pixels together, which bounds decoding time", 1, 1e15},
    {ENGINE(max_sampled_frames, COUNT), "N", NULL,
     .help = "frames encoded for one video or list of frames", 1, 1 << 16},
    {ENGINE(decode_bytes, BYTES), "SIZE", NULL,
     .help = "host memory for decoded pixels and decoders", MIB, TIB},
    {ENGINE(staging_bytes, BYTES), "SIZE", NULL,
     .help = "one batch's upload; larger pictures are resized on the host", MIB, TIB},
    {ENGINE(watchdog_ms, DURATION), "TIME", NULL,
     .help = "a GPU that is silent for this long has failed", 10, DAY},
    {SERVER(fault, WORD), "KIND:N", NULL,
     .help = "for drills: alloc fails every Nth allocation; device fails, and hang hangs, the Nth batch"},

    {SERVER(bind, ENDPOINT), "ENDPOINT", "tcp://127.0.0.1:5555",
     .help = "where to listen; port 0 picks a free one"},
    {SERVER(http, ADDRESS), "HOST:PORT", NULL,
     .help = "serve /healthz, /readyz and /metrics there"},
    {SERVER(curve_key, PATH), "FILE", NULL,
     .help = "the server's secret key, from `fovea keygen`; turns on CURVE encryption"},
    {SERVER(curve_clients, PATH), "PATH", NULL,
     .help = "public keys of the clients to admit: a file, or a folder of .key files; SIGHUP rereads it"},
    {SERVER(insecure, SWITCH), "", "false",
     .help = "serve anyone who reaches the port, even beyond loopback"},
    {SERVER(log_level, CHOICE), "debug|info|warning|error", "info",
     .help = "the least that is logged"},
    {SERVER(log_format, CHOICE), "plain|json", "plain",
     .help = "json writes one object on each line"},
    {SERVER(io_threads, COUNT), "N", NULL,
     .help = "threads that move bytes over sockets", 1, 64},
    {SERVER(max_connections, COUNT), "N", "4096",
     .help = "clients connected at once", 1, 1 << 19},
    {SERVER(max_pending, COUNT), "N", "16384",
     .help = "one connection's requests in the server at once; beyond it the answer is busy", 1, 1 << 20},
    {SERVER(max_items, COUNT), "N", "1024",
     .help = "items in one request", 1, 1 << 16},
    {SERVER(max_request_bytes, BYTES), "SIZE", "1GiB",
     .help = "one request's payloads together", 1024, TIB},
    {SERVER(queue_bytes, BYTES), "SIZE", NULL,
     .help = "payloads and replies held at once; beyond it the answer is busy", MIB, TIB},
    {SERVER(allow_priority, SWITCH), "", "true",
     .help = "obey requests' priority; off, no client can put itself ahead of another"},
    {SERVER(cache_bytes, BYTES), "SIZE", "0",
     .help = "keep this much of recent results, and answer repeated items from them", 0, TIB},
    {SERVER(shm, SWITCH), "", "true",
     .help = "offer replies in shared memory to clients on this host"},
    {SERVER(shm_bytes, BYTES), "SIZE", NULL,
     .help = "shared memory of all clients together; beyond it replies use the socket", MIB, TIB},
    {SERVER(shm_socket, PATH), "PATH", NULL,
     .help = "a file for the socket that hands out shared memory, to reach another container"},
    {SERVER(shm_any_user, SWITCH), "", "false",
     .help = "give shared memory to every user, not only the server's own and root"},
    {SERVER(stall_timeout_ms, DURATION), "TIME", "30s",
     .help = "disconnect a client that leaves its replies unread for this long", 100, DAY},
    {SERVER(drain_timeout_ms, DURATION), "TIME", "25s",
     .help = "time to finish admitted work after SIGTERM; the rest is cancelled", 0, DAY},
};
/* clang-format on */

const size_t fv_option_count = FV_COUNT(fv_options);

enum { LONGEST_KEY = 32 };

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

/* How many insertions, deletions, replacements and swaps of neighbours turn `typed` into `key`. */
static size_t distance(const char *typed, size_t length, const char *key)
{
    const size_t key_length = strlen(key);
    if (length > LONGEST_KEY)
        return length;

    size_t cost[LONGEST_KEY + 1][LONGEST_KEY + 1];
    for (size_t i = 0; i <= length; i++) {
        for (size_t j = 0; j <= key_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = cost[i - 1][j - 1] + (fold(typed[i - 1]) != key[j - 1]);
            least = FV_MIN(least, FV_MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && fold(typed[i - 1]) == key[j - 2] && fold(typed[i - 2]) == key[j - 1])
                least = FV_MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[length][key_length];
}

static const char *suggest(const char *typed, size_t length)
{
    const char *best = NULL;
    size_t least = FV_MAX(length / 3, 1) + 1;
    for (size_t i = 0; i < fv_option_count; i++) {
        const size_t edits = distance(typed, length, fv_options[i].key);
        if (edits < least) {
            least = edits;
            best = fv_options[i].key;
        }
    }
    return best;
}

const char *fv_config_suggest(const char *misspelt)
{
    return suggest(misspelt, strlen(misspelt));
}

const fv_option *fv_option_find(const char *key, size_t length)
{
    for (const fv_option *option = fv_options; option < fv_options + fv_option_count; option++) {
        size_t same = 0;
        while (same < length && option->key[same] && fold(key[same]) == option->key[same])
            same++;
        if (same == length && !option->key[same])
            return option;
    }
    return NULL;
}

fovea_status fv_option_require(const char *key, size_t length, const fv_option **option, fovea_error *err)
{
    *option = fv_option_find(key, length);
    if (*option)
        return FOVEA_OK;
    const int shown = (int)FV_MIN(length, 80);
    const char *meant = suggest(key, length);
    if (meant)
        return fv_fail(err, FOVEA_BAD_REQUEST, "unknown key \"%.*s\"; did you mean %s?", shown, key, meant);
    return fv_fail(err, FOVEA_BAD_REQUEST, "unknown key \"%.*s\"; `fovea serve --help` lists the keys", shown,
                   key);
}
