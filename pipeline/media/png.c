/* PNG through libpng. Gamma, profiles and background are ignored, as in Pillow. */
#include <png.h>
#include <string.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/png_chunks.h"

/* libpng uses nothing of a read that the file's end cuts short, and usually asks for 8 KiB. */
enum { CUT_FILE_READ_BYTES = 64 };

typedef struct png_decoder {
    png_structp png;
    png_infop header;
    const uint8_t *file;
    size_t bytes, at;
    int row, height;
    bool has_rows;
    fovea_status status;
    fovea_error *err;
} png_decoder;

static void on_error(png_structp png, png_const_charp message)
{
    png_decoder *d = png_get_error_ptr(png);
    d->status = fv_fail(d->err, FOVEA_BAD_MEDIA, "PNG is damaged at byte %zu: %s", d->at, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void on_read(png_structp png, png_bytep out, size_t count)
{
    png_decoder *d = png_get_io_ptr(png);
    if (count > d->bytes - d->at) {
        d->status = fv_fail(d->err, FOVEA_BAD_MEDIA, "PNG ends after %zu bytes, at row %d of %d", d->bytes,
                            d->row, d->height);
        png_longjmp(png, 1);
    }
    memcpy(out, d->file + d->at, count);
    d->at += count;
}

static void run(png_decoder *d, const fv_picture_info *info, uint8_t *out)
{
    png_structp png = d->png;
    png_set_read_fn(png, d, on_read);
    /* Skips all but the chunks that make pixels, so compressed text and profiles are never inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    if (!FV_HAS(d->file, d->bytes, d->bytes - 8, "IEND"))
        png_set_compression_buffer_size(png, CUT_FILE_READ_BYTES);
    png_read_info(png, d->header);

    png_set_expand(png); /* compares a tRNS key while samples still have all their bits */
    png_set_strip_16(png);
    if (info->pixel_format == FV_RGBA) {
        png_set_gray_to_rgb(png);
        png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER); /* in case the tRNS chunk is invalid */
    }
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, d->header);
    const size_t stride = fv_picture_stride(info);
    if (png_get_rowbytes(png, d->header) != stride)
        png_error(png, "its chunks contradict its header");

    /* As a "display row", an early pass of an interlaced file also fills the places of the later ones. */
    for (int pass = 0; pass < passes; pass++) {
        for (d->row = 0; d->row < d->height; d->row++) {
            uint8_t *row = out + (size_t)d->row * stride;
            png_read_row(png, info->salvage ? NULL : row, info->salvage ? row : NULL);
            d->has_rows = true;
        }
    }
}

/* The decoder lives in the caller's frame, where longjmp leaves its fields intact. */
static void run_guarded(png_decoder *d, const fv_picture_info *info, uint8_t *out)
{
    if (setjmp(png_jmpbuf(d->png)) == 0)
        run(d, info, out);
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    png_decoder d = {.file = file, .bytes = bytes, .height = info->height, .err = err};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning);
    d.header = png_create_info_struct(d.png);
    if (d.header)
        run_guarded(&d, info, out);
    else
        d.status = fv_fail_memory(err);
    png_destroy_read_struct(&d.png, &d.header, NULL);
    *partial = d.has_rows;
    return d.status;
}

const fv_picture_codec fv_png_codec = {fv_png_probe, decode};
