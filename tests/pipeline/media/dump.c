/* Lets the Python tests see what pipeline/media decodes.
 *
 *     media-dump picture|video FILE [KEY=NUMBER]...
 *
 * prints a line of JSON, then every frame as upright RGB. A refusal goes to standard error, with status 1.
 * The keys are the fields of fv_sampling and fv_video_limits, and:
 *     pixels=0    decode but print no pixels, and report the growth of peak memory on a second line
 *     decode=0    read only a picture's headers
 *     halvings=N  decode a JPEG smaller
 *     salvage=1   use what decodes of a damaged file
 *     mangle=N    instead decode N seeded cuts and corruptions of the file, and count the outcomes */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/media/picture.h"
#include "pipeline/media/video.h"

enum { MOST_MANGLED_BYTES = 64 << 20 };

static char **arguments;
static bool mangling;

static double option(const char *key, double otherwise)
{
    const size_t length = strlen(key);
    for (char **a = arguments; *a; a++)
        if (strncmp(*a, key, length) == 0 && (*a)[length] == '=')
            return strtod(*a + length + 1, NULL);
    return otherwise;
}

static void *allocate(size_t bytes)
{
    void *memory = malloc(FV_MAX(bytes, 1));
    if (!memory)
        abort();
    return memset(memory, 0xA5, bytes);
}

static long peak_bytes(void)
{
    long kilobytes = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        abort();
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kilobytes = strtol(line + 6, NULL, 10);
    fclose(status);
    return kilobytes * 1024;
}

static void print_pixels(const fv_pixels *p)
{
    if (mangling || option("pixels", 1) == 0)
        return;
    for (int y = 0; y < fv_upright_height(p); y++)
        for (int x = 0; x < fv_upright_width(p); x++) {
            const fv_rgb c = fv_upright_pixel(p, x, y);
            putchar_unlocked(c.r);
            putchar_unlocked(c.g);
            putchar_unlocked(c.b);
        }
}

static void print_cost(long peak_before, double started)
{
    if (!mangling && option("pixels", 1) == 0)
        printf("{\"grew_bytes\":%ld,\"decode_ms\":%.3f}\n", peak_bytes() - peak_before,
               fv_now_ms() - started);
}

static fovea_status dump_picture(const uint8_t *file, size_t bytes, fovea_error *err)
{
    fv_picture_info info;
    const double started = fv_now_ms();
    FV_TRY(fv_picture_probe(file, bytes, &info, err));
    info.salvage = option("salvage", 0) != 0;
    if (option("halvings", 0) > 0 && fv_picture_most_halvings(&info))
        fv_picture_reduce(&info, bytes, (int)option("halvings", 0));
    const fv_pixels shape = {.width = info.width, .height = info.height, .orientation = info.orientation};
    if (!mangling)
        printf("{\"width\":%d,\"height\":%d,\"decoding_bytes\":%zu,\"probe_ms\":%.3f}\n",
               fv_upright_width(&shape), fv_upright_height(&shape), info.decoding_bytes,
               fv_now_ms() - started);
    else if (info.pixel_bytes + info.decoding_bytes > MOST_MANGLED_BYTES)
        return fv_fail(err, FOVEA_TOO_LARGE, "over the test's budget");
    if (option("decode", 1) == 0)
        return FOVEA_OK;

    uint8_t *buffer = allocate(info.pixel_bytes);
    const long peak = peak_bytes();
    const double decoding = fv_now_ms();
    fv_pixels pixels;
    const fovea_status status = fv_picture_decode(file, bytes, &info, buffer, &pixels, err);
    if (status == FOVEA_OK)
        print_pixels(&pixels);
    print_cost(peak, decoding);
    free(buffer);
    return status;
}

static void print_video(const fv_video_info *v, const fv_frame_choice *choice, double probe_ms)
{
    printf("{\"codec\":\"%s\",\"width\":%d,\"height\":%d,\"frame_count\":%d,\"fps\":%.17g,\"duration\":%.17g,"
           "\"variable_rate\":%d,\"reader_bytes\":%zu,\"index_bytes\":%zu,\"probe_ms\":%.3f,\"frames\":[",
           v->codec, v->width, v->height, v->frame_count, v->fps, v->duration, v->variable_rate,
           v->reader_bytes, v->index_bytes, probe_ms);
    for (int i = 0; i < choice->count; i++)
        printf("%s{\"index\":%d,\"time\":%.17g,\"keyframe\":%d}", i ? "," : "", choice->indexes[i],
               choice->times[i], v->keyframes[choice->indexes[i]]);
    puts("]}");
}

static fovea_status dump_frames(const fv_video *video, const fv_frame_choice *choice, fovea_error *err)
{
    uint8_t *buffer = allocate(fv_video_describe(video)->frame_bytes);
    const long peak = peak_bytes();
    const double started = fv_now_ms();
    fv_video_reader *reader;
    fovea_status status = fv_video_reader_open(video, choice->indexes, choice->count, &reader, err);
    for (int i = 0; i < choice->count && status == FOVEA_OK; i++) {
        fv_pixels pixels;
        if ((status = fv_video_read(reader, buffer, &pixels, err)) == FOVEA_OK)
            print_pixels(&pixels);
    }
    print_cost(peak, started);
    if (status == FOVEA_OK && !mangling && option("salvage", 0) != 0) /* one more byte */
        putchar(choice->salvaged || fv_video_reader_salvaged(reader));
    fv_video_reader_close(reader);
    free(buffer);
    return status;
}

static fovea_status dump_video(const uint8_t *file, size_t bytes, fovea_error *err)
{
    const fv_video_limits limits = {
        .seconds = option("seconds", 0),
        .frames = (int)option("frames", 0),
        .frame_pixels = (int64_t)option("frame_pixels", mangling ? 1 << 20 : 0),
        .total_pixels = (int64_t)option("total_pixels", 0),
        .salvage = option("salvage", 0) != 0,
    };
    const fv_sampling sampling = {
        .fps = option("fps", 0),
        .num_frames = (int)option("num_frames", 0),
        .start = option("start", 0),
        .end = option("end", 0),
        .stride_multiple = (int)option("stride_multiple", 0),
    };
    fv_video *video;
    const double started = fv_now_ms();
    FV_TRY(fv_video_open(file, bytes, &limits, &video, err));
    fv_frame_choice choice;
    fovea_status status = fv_video_sample(video, &sampling, &choice, err);
    if (status == FOVEA_OK) {
        if (!mangling)
            print_video(fv_video_describe(video), &choice, fv_now_ms() - started);
        status = dump_frames(video, &choice, err);
    }
    fv_frame_choice_free(&choice);
    fv_video_close(video);
    return status;
}

typedef fovea_status dump_fn(const uint8_t *file, size_t bytes, fovea_error *err);

static size_t random_below(size_t bound)
{
    static unsigned short state[3] = {1, 2, 3};
    return (size_t)nrand48(state) % bound;
}

/* Headers lie at either end, so that is where most of the damage goes. */
static size_t random_place(size_t bytes)
{
    const size_t where = random_below(4), reach = (size_t)32 << random_below(6);
    const size_t near = random_below(FV_MIN(bytes, reach));
    return where == 0 ? random_below(bytes) : where == 1 ? bytes - 1 - near : near;
}

/* Each variant has an allocation of its exact size, so that a sanitizer sees any read past it. */
static void mangle(dump_fn *dump, const uint8_t *file, size_t bytes, int trials)
{
    static const uint8_t edges[] = {0, 1, 0x7F, 0x80, 0xFF};
    int outcomes[FOVEA_INTERNAL + 1] = {0};
    for (int trial = 0; trial < trials; trial++) {
        const size_t kept = trial % 4 ? bytes : random_place(bytes) + 1;
        uint8_t *copy = memcpy(allocate(kept), file, kept);
        for (int changes = trial % 4; changes > 0; changes--)
            copy[random_place(kept)] =
                random_below(2) ? edges[random_below(FV_COUNT(edges))] : random_below(256);
        fovea_error err = {0};
        const fovea_status status = dump(copy, kept, &err);
        if (status != FOVEA_OK && (err.status != status || !err.message[0]))
            abort();
        outcomes[status]++;
        free(copy);
    }
    for (int status = 0; status <= FOVEA_INTERNAL; status++)
        printf("%c\"%s\":%d", status ? ',' : '{', fovea_status_name((fovea_status)status), outcomes[status]);
    puts("}");
}

static uint8_t *read_file(const char *path, size_t *bytes)
{
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        abort();
    *bytes = (size_t)ftell(file);
    uint8_t *data = allocate(*bytes);
    if (fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, *bytes, file) != *bytes)
        abort();
    fclose(file);
    return data;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: media-dump picture|video FILE [KEY=NUMBER]...\n", stderr);
        return 2;
    }
    arguments = argv + 3;
    dump_fn *dump = strcmp(argv[1], "video") == 0 ? dump_video : dump_picture;
    size_t bytes;
    uint8_t *file = read_file(argv[2], &bytes);
    fovea_error err = {0};
    mangling = option("mangle", 0) > 0 && bytes > 0;
    if (mangling)
        mangle(dump, file, bytes, (int)option("mangle", 0));
    else if (dump(file, bytes, &err) != FOVEA_OK)
        fprintf(stderr, "%s: %s\n", fovea_status_name(err.status), err.message);
    free(file);
    return err.status != FOVEA_OK;
}
