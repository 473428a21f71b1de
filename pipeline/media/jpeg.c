/* JPEG through libjpeg-turbo, at the defaults that Pillow uses: exact DCT and smooth upsampling.
 *
 * At the end of a file that lacks its end marker, libjpeg warns and supplies one. Nothing is lost unless it
 * then runs out of bits, or the scans so far leave coefficients out. It fills in what is lost with zeros,
 * which show as grey or as blur. Like Pillow, we ignore the warnings that come before the end. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "pipeline/media/codec.h"
#include "pipeline/media/jpeg_markers.h"
#include "pipeline/media/jpeg_reduced.h"

/* A scan of a dozen bytes can cost a pass over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 100 };

typedef struct jpeg_decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    const uint8_t *file;
    size_t bytes;
    const fv_picture_info *info;
    bool ended;         /* libjpeg has asked for more than the file has */
    bool broken;        /* it has met an error, and cannot go on */
    size_t sound_bytes; /* with several scans: how far it had read when all was last well */
    bool partial;
    fovea_status status;
    fovea_error *err;
} jpeg_decoder;

static _Noreturn void give_up(jpeg_decoder *d, fovea_status status)
{
    d->status = status;
    longjmp(d->escape, 1);
}

static bool has_several_scans(const jpeg_decoder *d)
{
    return d->jpeg.input_scan_number > 1 || d->jpeg.progressive_mode;
}

static bool has_decoded_some(const jpeg_decoder *d)
{
    return d->jpeg.input_scan_number > 1 || d->jpeg.input_iMCU_row > 0;
}

/* Returns only if the rest is to be salvaged. */
static void note_cut(jpeg_decoder *d)
{
    if (d->status != FOVEA_OK)
        return;
    d->partial = has_decoded_some(d);
    if (has_several_scans(d))
        d->status = fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, in scan %d", d->bytes,
                            d->jpeg.input_scan_number);
    else
        d->status = fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, at row %u of %u", d->bytes,
                            d->jpeg.output_scanline << d->info->halvings, d->jpeg.image_height);
    if (!d->partial || !d->info->salvage)
        give_up(d, d->status);
}

static void on_error(j_common_ptr jpeg)
{
    jpeg_decoder *d = jpeg->client_data;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        give_up(d, fv_fail_memory(d->err));
    d->broken = true;
    d->partial = d->sound_bytes > 0;
    if (d->ended) /* within a scan's header or tables */
        give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, in a header", d->bytes));
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG is damaged: %s", message));
}

/* An arithmetic decoder may read past its data, so it never says that it has run out. */
static void on_message(j_common_ptr jpeg, int level)
{
    jpeg_decoder *d = jpeg->client_data;
    const int code = jpeg->err->msg_code;
    if (level >= 0)
        return;
    d->ended |= code == JWRN_JPEG_EOF;
    if (d->ended && (d->jpeg.arith_code || (code != JWRN_JPEG_EOF && code != JWRN_EXTRANEOUS_DATA)))
        note_cut(d);
}

/* libjpeg gives a component its table when a scan first has it, and counts a coefficient's missing bits. */
static bool has_every_coefficient(j_decompress_ptr jpeg)
{
    for (int c = 0; c < jpeg->num_components; c++) {
        if (!jpeg->comp_info[c].quant_table)
            return false;
        for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++)
            if (jpeg->coef_bits[c][k])
                return false;
    }
    return true;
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
    if (!d->ended && has_decoded_some(d))
        d->sound_bytes = (size_t)(d->jpeg.src->next_input_byte - d->file) - (d->jpeg.unread_marker ? 2 : 0);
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

static void run(jpeg_decoder *d, uint8_t *out)
{
    j_decompress_ptr jpeg = &d->jpeg;
    const fv_picture_info *info = d->info;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, d->file, d->bytes);
    jpeg_read_header(jpeg, TRUE);
    jpeg->scale_num = 1;
    jpeg->scale_denom = 1U << info->halvings;
    jpeg_calc_output_dimensions(jpeg);
    if ((int)jpeg->output_width != info->width || (int)jpeg->output_height != info->height ||
        (jpeg->num_components == 1) != (info->pixel_format == FV_GRAY))
        give_up(d, fv_fail(d->err, FOVEA_BAD_MEDIA, "JPEG has conflicting frame headers"));
    if (jpeg_has_multiple_scans(jpeg)) {
        limit_scans(d, fv_jpeg_count_scans(d->file, d->bytes, MAX_SCANS + 1));
        jpeg->progress = &d->progress;
    }
    jpeg_start_decompress(jpeg); /* with several scans, reads them all */
    if (d->ended && !has_every_coefficient(jpeg))
        note_cut(d);
    if (jpeg->out_color_space == JCS_CMYK)
        read_cmyk_rows(jpeg, out);
    else
        read_rows(jpeg, out, fv_picture_stride(info));
}

/* The decoder lives in the caller's frame, where longjmp leaves its fields intact. */
static void run_guarded(jpeg_decoder *d, uint8_t *out)
{
    d->progress.progress_monitor = on_progress;
    d->jpeg.err = jpeg_std_error(&d->errors);
    d->jpeg.client_data = d;
    d->errors.error_exit = on_error;
    d->errors.emit_message = on_message;
    if (setjmp(d->escape) == 0)
        run(d, out);
    jpeg_destroy_decompress(&d->jpeg);
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    if (info->halvings && fv_jpeg_decode_reduced(file, bytes, info, out))
        return FOVEA_OK;
    jpeg_decoder d = {.file = file, .bytes = bytes, .info = info, .err = err};
    run_guarded(&d, out);
    *partial = d.partial;
    if (d.broken && d.partial && info->salvage) {
        /* The error has cost libjpeg the scans before it, so they are read again, as if the file were cut. */
        jpeg_decoder sound = {.file = file, .bytes = d.sound_bytes, .info = info};
        run_guarded(&sound, out);
        *partial = sound.jpeg.output_scanline == (JDIMENSION)info->height;
    }
    return d.status;
}

const fv_picture_codec fv_jpeg_codec = {fv_jpeg_probe, decode};
