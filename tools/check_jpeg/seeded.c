#include "tools/check_jpeg/seeded.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

/* From `low` to `high`, inclusive. */
static int draw(uint64_t *state, int low, int high)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return low + (int)((*state >> 33) % (unsigned)(high - low + 1));
}

static uint64_t first_state(unsigned seed)
{
    const uint64_t spread = (seed + UINT64_C(1)) * 0x9E3779B97F4A7C15U;
    return spread ^ spread >> 29;
}

/* Most pictures are a few MCUs, where edges matter. One in sixteen has several sequences. */
static JDIMENSION draw_side(uint64_t *state, unsigned seed)
{
    return (JDIMENSION)(seed % 16 == 15 ? draw(state, 400, 1000)
                                        : draw(state, 1, draw(state, 0, 2) ? 200 : 18));
}

static void choose_sampling(j_compress_ptr jpeg, uint64_t *state)
{
    /* Luma's factors, then chroma's. FFmpeg writes 4:2:2 and 4:4:4 in the last two ways. */
    static const int factors[][4] = {{2, 2, 1, 1}, {2, 1, 1, 1}, {1, 2, 1, 1},
                                     {1, 1, 1, 1}, {2, 2, 1, 2}, {1, 2, 1, 2}};
    const int *chosen = factors[draw(state, 0, FV_COUNT(factors) - 1)];
    for (int c = 0; c < jpeg->num_components; c++) {
        jpeg->comp_info[c].h_samp_factor = chosen[c ? 2 : 0];
        jpeg->comp_info[c].v_samp_factor = chosen[c ? 3 : 1];
    }
}

static void choose_tables(j_compress_ptr jpeg, uint64_t *state)
{
    jpeg_set_quality(jpeg, draw(state, 0, 1) ? draw(state, 70, 100) : draw(state, 1, 100), draw(state, 0, 1));
    jpeg->optimize_coding = draw(state, 0, 1);
    if (jpeg->num_components == 1 || draw(state, 0, 3))
        return;
    /* Cr gets tables of its own, which takes the extended sequential process. */
    unsigned quantizers[DCTSIZE2];
    for (int i = 0; i < DCTSIZE2; i++)
        quantizers[i] = (unsigned)draw(state, 1, 60);
    jpeg_add_quant_table(jpeg, 2, quantizers, 100, TRUE);
    jpeg->comp_info[2].quant_tbl_no = jpeg->comp_info[2].dc_tbl_no = jpeg->comp_info[2].ac_tbl_no = 2;
    jpeg->optimize_coding = TRUE;
}

/* Squares of saturated colours, gradients and flat grey, under noise of any strength. */
static void write_rows(j_compress_ptr jpeg, uint64_t *state)
{
    const int square = draw(state, 1, 90), noise = (1 << draw(state, 0, 8)) - 1, slope = draw(state, 0, 40);
    JSAMPROW row = malloc((size_t)jpeg->image_width * 3);
    assert(row);
    for (int y = 0; y < (int)jpeg->image_height; y++) {
        for (int i = 0; i < (int)jpeg->image_width * 3; i++) {
            const int x = i / 3, kind = x / square + 2 * (y / square);
            const int plain = kind % 3 ? (x * (i % 3) + y) * slope / 16 % 256 : 255 * (kind >> (i % 3) & 1);
            row[i] = (JSAMPLE)(kind % 5 == 4 ? 200 : fv_clamp_u8(plain + draw(state, -noise, noise)));
        }
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    free(row);
}

/* libjpeg would remark on every table of 16-bit quantizers. */
static void stay_quiet(j_common_ptr jpeg)
{
    (void)jpeg;
}

jpeg_case seeded_jpeg(unsigned seed)
{
    uint64_t state = first_state(seed);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *file = NULL;
    unsigned long bytes = 0;
    errors.output_message = stay_quiet;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file, &bytes);
    jpeg.image_width = draw_side(&state, seed);
    jpeg.image_height = draw_side(&state, seed);
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    if (!draw(&state, 0, 6))
        jpeg_set_colorspace(&jpeg, JCS_GRAYSCALE);
    choose_sampling(&jpeg, &state);
    choose_tables(&jpeg, &state);
    jpeg.restart_interval = draw(&state, 0, 1) ? 0 : (unsigned)draw(&state, 1, 1 << draw(&state, 0, 9));
    jpeg_start_compress(&jpeg, TRUE);
    write_rows(&jpeg, &state);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (jpeg_case){
        .file = file, .bytes = bytes, .crop = seed % 3 ? 0 : (unsigned)draw(&state, 0, 0xFFFF)};
}

void damage_jpeg(jpeg_case *c, unsigned seed)
{
    uint64_t state = first_state(~seed);
    for (int left = draw(&state, 1, 3); left; left--) {
        const size_t at = (size_t)draw(&state, 2, (int)c->bytes - 3), after = c->bytes - 2 - at;
        const size_t most = (size_t)1 << draw(&state, 0, 8), run = FV_MIN(most, after);
        switch (draw(&state, 0, 3)) {
        case 0: memset(c->file + at, draw(&state, 0, 1) * draw(&state, 0, 255), run); break;
        case 1:
            memmove(c->file + at, c->file + at + run / 2, c->bytes - at - run / 2);
            c->bytes -= run / 2;
            break;
        default: c->file[at] ^= (uint8_t)(1 << draw(&state, 0, 7));
        }
    }
}
