/* JPEG through libjpeg-turbo, at the defaults that Pillow uses: exact DCT and smooth upsampling. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "pipeline/media/codec.h"
#include "pipeline/media/jpeg_markers.h"

/* A scan of a dozen bytes can cost a pass over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 100 };

typedef struct jpeg_decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    size_t bytes;
    fovea_status status;
    fovea_error *err;
} jpeg_decoder;

static _Noreturn void give_up(jpeg_decoder *d, fovea_status status)
{
    d->status = status;
    longjmp(d->escape, 1);
}

static void on_error(j_common_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        give_up(d, fv_fail_memory(d->err));
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG is damaged: %s", message));
}

/* libjpeg only warns of truncation, and pads with grey. Pillow refuses that, and ignores other warnings. */
static void on_message(j_common_ptr jpeg, int level)
{
    jpeg_decoder *d = jpeg->client_data;
    if (level >= 0 || jpeg->err->msg_code != JWRN_JPEG_EOF)
        return;
    if (d->jpeg.input_scan_number > 1 || d->jpeg.progressive_mode)
        give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, in scan %d", d->bytes,
                           d->jpeg.input_scan_number));
    give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, at row %u of %u", d->bytes,
                       d->jpeg.output_scanline, d->jpeg.image_height));
}

static void limit_scans(jpeg_decoder *d, int scans)
{
    if (scans > MAX_SCANS)
        give_up(d, fv_fail(d->err, FOVEA_TOO_LARGE, "JPEG has more than %d scans", MAX_SCANS));
}

/* While it recovers from damage, libjpeg can meet scans that counting the markers did not. */
static void on_progress(j_common_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    limit_scans(d, d->jpeg.input_scan_number);
}

/* Given room for a whole row group, libjpeg converts straight into place. */
static void read_rows(j_decompress_ptr jpeg, uint8_t *out, size_t stride)
{
    JSAMPROW rows[4 * DCTSIZE];
    while (jpeg->output_scanline < jpeg->output_height) {
        const JDIMENSION count = FV_MIN(FV_COUNT(rows), jpeg->output_height - jpeg->output_scanline);
        for (size_t i = 0; i < count; i++)
            rows[i] = out + (jpeg->output_scanline + i) * stride;
        jpeg_read_scanlines(jpeg, rows, count);
    }
}

/* Pillow takes every four-component file as inverted, the way Adobe writes them. */
static void read_cmyk_rows(j_decompress_ptr jpeg, uint8_t *out)
{
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        jpeg_read_scanlines(jpeg, row, 1);
        for (size_t x = 0; x < jpeg->output_width; x++)
            for (size_t c = 0; c < 3; c++)
                *out++ = fv_under_black(row[0][4 * x + c], row[0][4 * x + 3]);
    }
}

static void run(jpeg_decoder *d, const uint8_t *file, const fv_picture_info *info, uint8_t *out)
{
    j_decompress_ptr jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file, d->bytes);
    jpeg_read_header(jpeg, TRUE);
    if ((int)jpeg->image_width != info->width || (int)jpeg->image_height != info->height ||
        (jpeg->num_components == 1) != (info->pixel_format == FV_GRAY))
        give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG has conflicting frame headers"));
    if (jpeg_has_multiple_scans(jpeg)) {
        limit_scans(d, fv_jpeg_count_scans(file, d->bytes, MAX_SCANS + 1));
        jpeg->progress = &d->progress;
    }
    jpeg_start_decompress(jpeg);
    if (jpeg->out_color_space == JCS_CMYK)
        read_cmyk_rows(jpeg, out);
    else
        read_rows(jpeg, out, fv_picture_stride(info));
}

/* The decoder lives in the caller's frame, where longjmp leaves its fields intact. */
static void run_guarded(jpeg_decoder *d, const uint8_t *file, const fv_picture_info *info, uint8_t *out)
{
    if (setjmp(d->escape) == 0)
        run(d, file, info, out);
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           fovea_error *err)
{
    jpeg_decoder d = {.bytes = bytes, .err = err, .progress.progress_monitor = on_progress};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.jpeg.client_data = &d;
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    run_guarded(&d, file, info, out);
    jpeg_destroy_decompress(&d.jpeg);
    return d.status;
}

const fv_picture_codec fv_jpeg_codec = {fv_jpeg_probe, decode};
