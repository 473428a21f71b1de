#include "pipeline/media/thumbnail.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "pipeline/media/picture.h"
#include "pipeline/media/video.h"

enum { QUALITY = 80, SAMPLES = 4 }; /* a pixel is the mean of SAMPLES x SAMPLES points */

typedef struct original {
    uint8_t *buffer;
    fv_pixels pixels;
    int width, height; /* upright, before any halving */
} original;

static fovea_status decode_picture(const uint8_t *file, size_t bytes, int side, original *out,
                                   fovea_error *err)
{
    fv_picture_info info;
    FV_TRY(fv_picture_probe(file, bytes, &info, err));
    const fv_pixels whole = {.width = info.width, .height = info.height, .orientation = info.orientation};
    out->width = fv_upright_width(&whole);
    out->height = fv_upright_height(&whole);
    int halvings = fv_picture_most_halvings(&info);
    while (halvings && FV_MAX(info.width, info.height) >> halvings < side)
        halvings--;
    if (halvings)
        fv_picture_reduce(&info, bytes, halvings);
    info.salvage = true;
    out->buffer = malloc(info.pixel_bytes);
    return out->buffer ? fv_picture_decode(file, bytes, &info, out->buffer, &out->pixels, err)
                       : fv_fail_memory(err);
}

static fovea_status decode_frame(const fv_video *video, double seconds, original *out, fovea_error *err)
{
    const fv_video_info *info = fv_video_describe(video);
    int index = 0;
    while (index + 1 < info->frame_count && info->times[index] + info->times[index + 1] < 2 * seconds)
        index++;
    *out = (original){malloc(info->frame_bytes), .width = info->width, .height = info->height};
    if (!out->buffer)
        return fv_fail_memory(err);
    fv_video_reader *reader;
    FV_TRY(fv_video_reader_open(video, &index, 1, &reader, err));
    const fovea_status status = fv_video_read(reader, out->buffer, &out->pixels, err);
    fv_video_reader_close(reader);
    return status;
}

static fovea_status decode_video(const uint8_t *file, size_t bytes, double seconds, original *out,
                                 fovea_error *err)
{
    fv_video *video;
    FV_TRY(fv_video_open(file, bytes, &(fv_video_limits){.salvage = true}, &video, err));
    const fovea_status status = decode_frame(video, seconds, out, err);
    fv_video_close(video);
    return status;
}

/* Where, among `from` pixels, a point of one of `to` pixels lies. */
static int sample_at(int pixel, int point, int64_t from, int64_t to)
{
    return (int)((2 * (pixel * SAMPLES + point) + 1) * from / (to * 2 * SAMPLES));
}

static void shrink_row(const fv_pixels *from, int y, int width, int height, uint8_t *rgb)
{
    for (int x = 0; x < width; x++) {
        fv_rgb sum = {0};
        for (int point = 0; point < SAMPLES * SAMPLES; point++) {
            const fv_rgb colour =
                fv_upright_pixel(from, sample_at(x, point % SAMPLES, fv_upright_width(from), width),
                                 sample_at(y, point / SAMPLES, fv_upright_height(from), height));
            sum = fv_make_rgb(sum.r + colour.r, sum.g + colour.g, sum.b + colour.b);
        }
        *rgb++ = (uint8_t)(sum.r / (SAMPLES * SAMPLES));
        *rgb++ = (uint8_t)(sum.g / (SAMPLES * SAMPLES));
        *rgb++ = (uint8_t)(sum.b / (SAMPLES * SAMPLES));
    }
}

static void give_up(j_common_ptr encoder)
{
    longjmp(*(jmp_buf *)encoder->client_data, 1);
}

static bool encode(struct jpeg_compress_struct *encoder, const fv_pixels *from, int side, FILE *out)
{
    if (setjmp(*(jmp_buf *)encoder->client_data))
        return false;
    const int64_t longer = FV_MAX(FV_MAX(from->width, from->height), side);
    const int width = (int)FV_MAX(fv_upright_width(from) * (int64_t)side / longer, 1);
    const int height = (int)FV_MAX(fv_upright_height(from) * (int64_t)side / longer, 1);
    jpeg_create_compress(encoder);
    jpeg_stdio_dest(encoder, out);
    encoder->image_width = (JDIMENSION)width;
    encoder->image_height = (JDIMENSION)height;
    encoder->input_components = 3;
    encoder->in_color_space = JCS_RGB;
    jpeg_set_defaults(encoder);
    jpeg_set_quality(encoder, QUALITY, TRUE);
    jpeg_start_compress(encoder, TRUE);
    JSAMPARRAY row =
        encoder->mem->alloc_sarray((j_common_ptr)encoder, JPOOL_IMAGE, 3 * encoder->image_width, 1);
    for (int y = 0; y < height; y++) {
        shrink_row(from, y, width, height, *row);
        jpeg_write_scanlines(encoder, row, 1);
    }
    jpeg_finish_compress(encoder);
    return true;
}

static fovea_status write_jpeg(const original *from, int side, fv_thumbnail *thumbnail, fovea_error *err)
{
    char *jpeg = NULL;
    size_t bytes;
    FILE *out = open_memstream(&jpeg, &bytes);
    if (!out)
        return fv_fail_memory(err);
    jmp_buf escape;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors), .client_data = &escape};
    errors.error_exit = give_up;
    const bool encoded = encode(&encoder, &from->pixels, side, out);
    jpeg_destroy_compress(&encoder);
    if (fclose(out) || !encoded) {
        free(jpeg);
        return fv_fail_memory(err);
    }
    *thumbnail = (fv_thumbnail){(uint8_t *)jpeg, bytes, from->width, from->height};
    return FOVEA_OK;
}

fovea_status fv_thumbnail_make(const uint8_t *file, size_t bytes, double seconds, int side,
                               fv_thumbnail *thumbnail, fovea_error *err)
{
    original from = {0};
    fovea_status status = seconds >= 0 || fv_is_video(file, bytes)
                              ? decode_video(file, bytes, seconds, &from, err)
                              : decode_picture(file, bytes, side, &from, err);
    if (status == FOVEA_OK)
        status = write_jpeg(&from, side, thumbnail, err);
    free(from.buffer);
    return status;
}
