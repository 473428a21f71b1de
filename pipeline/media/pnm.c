/* PBM, PGM and PPM through libnetpbm. Samples are scaled to 8 bits here, as Pillow scales them. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include <netpbm/pam.h>

#include "base/module.h"
#include "pipeline/media/codec.h"

typedef struct reader {
    const uint8_t *file;
    size_t bytes, at;
    struct pam header;
    tuple *row;
    char complaint[256];
} reader;

/* libnetpbm has one place to jump to on an error, and one handler for its message, for the whole process. So
 * threads take turns, a row at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static reader *current;

static void on_error(const char *message)
{
    if (!current->complaint[0])
        snprintf(current->complaint, sizeof current->complaint, "%s", message);
}

/* Returns whether the step ended without an error. */
static bool guarded(reader *r, void (*step)(reader *))
{
    jmp_buf escape;
    volatile bool done = false;
    pthread_mutex_lock(&lock);
    current = r;
    pm_setusererrormsgfn(on_error);
    pm_setjmpbuf(&escape);
    if (setjmp(escape) == 0) {
        step(r);
        done = true;
    }
    pm_setjmpbuf(NULL);
    pm_setusererrormsgfn(NULL);
    current = NULL;
    pthread_mutex_unlock(&lock);
    return done;
}

static void read_header(reader *r)
{
    pnm_readpaminit(r->header.file, &r->header, offsetof(struct pam, allocation_depth));
}

static void allocate_row(reader *r)
{
    r->row = pnm_allocpamrow(&r->header);
}

static void read_row(reader *r)
{
    pnm_readpamrow(&r->header, r->row);
}

/* A file of decimal numbers gains a last newline, without which libnetpbm takes its last number to be cut. */
static ssize_t on_read(void *cookie, char *out, size_t wanted)
{
    reader *r = cookie;
    const bool newline = r->at == r->bytes && r->file[1] <= '3';
    const size_t count = FV_MIN(wanted, newline ? 1 : r->bytes - FV_MIN(r->at, r->bytes));
    if (count)
        memcpy(out, newline ? (const uint8_t *)"\n" : r->file + r->at, count);
    r->at += count;
    return (ssize_t)count;
}

static fovea_status open_reader(reader *r, const uint8_t *file, size_t bytes, fovea_error *err)
{
    *r = (reader){.file = file, .bytes = bytes};
    if (!(r->header.file = fopencookie(r, "r", (cookie_io_functions_t){.read = on_read})))
        return fv_fail_memory(err);
    if (!guarded(r, read_header))
        return fv_fail(err, FOVEA_BAD_MEDIA, "PNM has a damaged header: %s", r->complaint);
    return FOVEA_OK;
}

static void close_reader(reader *r)
{
    pnm_freepamrow(r->row);
    if (r->header.file)
        fclose(r->header.file);
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    reader r;
    const fovea_status status = open_reader(&r, file, bytes, err);
    info->width = r.header.width;
    info->height = r.header.height;
    info->pixel_format = r.header.depth == 1 ? FV_GRAY : FV_RGB;
    info->decoding_bytes = (128 << 10) + (size_t)info->width * 80; /* a row, in three of libnetpbm's forms */
    close_reader(&r);
    return status;
}

/* Pillow widens deep grey to 16 bits, of which we keep the high 8, and rounds all else to 8 at once. */
static uint8_t level_of(const struct pam *header, sample value)
{
    if (header->maxval == 255)
        return (uint8_t)value;
    const double share = (double)value / (double)header->maxval;
    const bool deep = header->maxval == 65535 || (header->maxval > 255 && header->depth == 1);
    return (uint8_t)(deep ? lrint(share * 65535) >> 8 : lrint(share * 255));
}

static void put_row(const reader *r, uint8_t *out, size_t channels)
{
    for (int x = 0; x < r->header.width; x++)
        for (size_t c = 0; c < channels; c++)
            *out++ = level_of(&r->header, r->row[x][c]);
}

static fovea_status read_rows(reader *r, const fv_picture_info *info, uint8_t *out, bool *partial,
                              fovea_error *err)
{
    if (!guarded(r, allocate_row))
        return fv_fail_memory(err);
    for (int y = 0; y < info->height; y++, out += fv_picture_stride(info)) {
        if (guarded(r, read_row))
            put_row(r, out, fv_picture_channels(info));
        else if (feof(r->header.file))
            return fv_fail(err, FOVEA_BAD_MEDIA, "PNM ends after %zu bytes, at row %d of %d", r->bytes, y,
                           info->height);
        else
            return fv_fail(err, FOVEA_BAD_MEDIA, "PNM is damaged at row %d of %d: %s", y, info->height,
                           r->complaint);
        *partial = true;
    }
    return FOVEA_OK;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    reader r;
    fovea_status status = open_reader(&r, file, bytes, err);
    if (status == FOVEA_OK)
        status = read_rows(&r, info, out, partial, err);
    close_reader(&r);
    return status;
}

static const fv_picture_codec codec = {probe, decode};
static const fv_media_module module = {.picture = &codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
