/* libjpeg reads the headers, so that a device gets only those that the host would accept, and understands
 * them in the same way. It also supplies the standard Huffman tables, which cameras' MJPEG frames leave out.
 */
#include "pipeline/media/jpeg_scan.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

/* ---- Tables ---- */

static fv_symbol symbol_of(int byte, int length, bool dc)
{
    const int zeros = byte >> 4, value_bits = byte & 15;
    return fv_make_symbol(length, value_bits, dc || value_bits || zeros == 15 ? zeros + 1 : FV_END_OF_BLOCK);
}

/* libjpeg has checked that the codes fit their lengths, and that no DC symbol is above 15. */
static void build_huffman_table(const JHUFF_TBL *given, bool dc, fv_huffman_table *table)
{
    *table = (fv_huffman_table){0};
    for (int length = 1, code = 0, count = 0; length <= 16; length++, code *= 2) {
        const int spare = FV_LOOKUP_BITS - length;
        for (const int end = count + given->bits[length]; count < end; count++, code++) {
            const fv_symbol symbol = table->symbols[count] = symbol_of(given->huffval[count], length, dc);
            for (int i = 0; spare >= 0 && i < 1 << spare; i++)
                table->lookup[(code << spare) + i] = symbol;
        }
        if (spare < 0) {
            table->limit[-spare - 1] = code << (16 - length);
            table->offset[-spare - 1] = count - code;
        }
    }
}

/* The zigzag order runs along the block's antidiagonals, down the odd ones and up the even ones. */
static void build_zigzag(const JQUANT_TBL *quantizers, uint32_t *zigzag)
{
    for (int diagonal = 0; diagonal < 15; diagonal++) {
        for (int i = FV_MAX(diagonal - 7, 0); i <= FV_MIN(diagonal, 7); i++) {
            const int y = diagonal % 2 ? i : diagonal - i, place = 8 * y + diagonal - y;
            *zigzag++ = (uint32_t)quantizers->quantval[place] << 8 | (uint32_t)place;
        }
    }
}

/* ---- Headers ---- */

static bool is_full_or_half(int luma, int chroma)
{
    return luma == chroma || luma == 2 * chroma;
}

static bool has_usual_components(j_decompress_ptr jpeg)
{
    if (jpeg->jpeg_color_space != JCS_YCbCr)
        return jpeg->jpeg_color_space == JCS_GRAYSCALE;
    const jpeg_component_info *y = jpeg->comp_info, *cb = y + 1, *cr = y + 2;
    return jpeg->cur_comp_info[0] == y && jpeg->cur_comp_info[1] == cb && jpeg->cur_comp_info[2] == cr &&
           cb->h_samp_factor == cr->h_samp_factor && cb->v_samp_factor == cr->v_samp_factor &&
           is_full_or_half(y->h_samp_factor, cb->h_samp_factor) &&
           is_full_or_half(y->v_samp_factor, cb->v_samp_factor);
}

static void describe(j_decompress_ptr jpeg, fv_jpeg_scan *scan)
{
    fv_jpeg_job *job = &scan->job;
    *job = (fv_jpeg_job){.width = (int)jpeg->image_width,
                         .height = (int)jpeg->image_height,
                         .components = jpeg->num_components,
                         .mcus_across = (int)jpeg->MCUs_per_row,
                         .mcus_down = (int)jpeg->MCU_rows_in_scan,
                         .mcu_blocks = jpeg->blocks_in_MCU};
    job->wanted = (fv_rectangle){0, 0, job->mcus_across, job->mcus_down};
    job->interval_blocks =
        jpeg->restart_interval ? (int)jpeg->restart_interval * job->mcu_blocks : fv_jpeg_block_count(job);
    for (int block = 0; block < job->mcu_blocks; block++)
        job->block_components |= (uint32_t)jpeg->MCU_membership[block] << 2 * block;

    scan->tables = (fv_jpeg_tables){0};
    for (int c = 0; c < job->components; c++) {
        const jpeg_component_info *component = &jpeg->comp_info[c];
        job->blocks_across[c] = (uint8_t)component->MCU_width;
        job->blocks_down[c] = (uint8_t)component->MCU_height;
        build_huffman_table(jpeg->dc_huff_tbl_ptrs[component->dc_tbl_no], true, &scan->tables.huffman[c][0]);
        build_huffman_table(jpeg->ac_huff_tbl_ptrs[component->ac_tbl_no], false, &scan->tables.huffman[c][1]);
        build_zigzag(component->quant_table, scan->tables.zigzag[c]);
    }
    scan->data = jpeg->src->next_input_byte;
}

static void escape(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

/* What a warning means for the file is left to the host's decoder too. */
static void escape_on_warning(j_common_ptr jpeg, int level)
{
    if (level < 0)
        escape(jpeg);
}

static bool try_headers(j_decompress_ptr jpeg, const uint8_t *file, size_t bytes, fv_jpeg_scan *scan)
{
    if (setjmp(*(jmp_buf *)jpeg->client_data))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file, bytes);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->arith_code || jpeg_has_multiple_scans(jpeg) || !has_usual_components(jpeg))
        return false;
    jpeg_start_decompress(jpeg); /* checks the tables, and reads nothing of the scan */
    describe(jpeg, scan);
    return true;
}

static bool read_headers(const uint8_t *file, size_t bytes, fv_jpeg_scan *scan)
{
    jmp_buf on_error;
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = &on_error};
    errors.error_exit = escape;
    errors.emit_message = escape_on_warning;
    const bool suits = try_headers(&jpeg, file, bytes, scan);
    jpeg_destroy_decompress(&jpeg);
    return suits;
}

/* ---- The scan ---- */

/* Takes a restart interval and the marker that ends it. Adds its length without stuffed bytes to *length, and
 * copies it to there in `out`, unless that is null. Returns the marker's second byte, or 0 if there is none.
 */
static int take_interval(const uint8_t **cursor, const uint8_t *end, uint8_t *out, size_t *length)
{
    for (const uint8_t *p = *cursor, *ff; (ff = memchr(p, 0xFF, (size_t)(end - p))) && ff + 1 < end;
         p = ff + 2) {
        const size_t bytes = (size_t)(ff - p) + (ff[1] == 0);
        if (out)
            memcpy(out + *length, p, bytes);
        *length += bytes;
        if (ff[1] == 0)
            continue;
        while (ff < end && *ff == 0xFF) /* any number may stand before a marker */
            ff++;
        if (ff == end)
            break;
        *cursor = ff + 1;
        return *ff;
    }
    return 0;
}

/* Cuts each interval into subsequences of one size. It only counts them if `subsequences` and `out` are null.
 * Returns their count, or 0 if a marker is wrong or missing. */
static int cut_scan(const fv_jpeg_scan *scan, fv_subsequence *subsequences, uint8_t *out, size_t *length)
{
    const uint32_t intervals =
        (uint32_t)FV_DIV_UP(fv_jpeg_block_count(&scan->job), scan->job.interval_blocks);
    const uint8_t *cursor = scan->data;
    int count = 0;
    *length = 0;
    for (uint32_t interval = 0; interval < intervals; interval++) {
        const size_t start = *length;
        const int marker = take_interval(&cursor, scan->end, out, length);
        if (interval + 1 < intervals ? marker != JPEG_RST0 + (int)(interval % 8) : !marker)
            return 0;
        const size_t bytes = *length - start, pieces = FV_DIV_UP(bytes, FV_SUBSEQUENCE_BYTES);
        if (!pieces)
            return 0;
        for (size_t i = 0; subsequences && i < pieces; i++)
            subsequences[count + i] = (fv_subsequence){(uint32_t)(start + i * bytes / pieces), interval};
        count += (int)pieces;
    }
    if (subsequences)
        subsequences[count] = (fv_subsequence){(uint32_t)*length, intervals};
    return count;
}

bool fv_jpeg_scan_read(const uint8_t *file, size_t bytes, const fv_picture_info *info, fv_jpeg_scan *scan)
{
    fv_jpeg_job *job = &scan->job;
    if (info->format != FV_PICTURE_JPEG || bytes > FV_SCAN_MAX_BYTES || !read_headers(file, bytes, scan))
        return false;
    const int divisor = 1 << info->halvings;
    if (FV_DIV_UP(job->width, divisor) != info->width || FV_DIV_UP(job->height, divisor) != info->height ||
        (job->components == 1) != (info->pixel_format == FV_GRAY))
        return false;
    size_t length;
    scan->end = file + bytes;
    job->subsequences = cut_scan(scan, NULL, NULL, &length);
    scan->input_bytes = fv_jpeg_scan_offset(job) + length + FV_SCAN_PADDING;
    return job->subsequences > 0;
}

void fv_jpeg_scan_write(const fv_jpeg_scan *scan, uint8_t *input)
{
    uint8_t *data = input + fv_jpeg_scan_offset(&scan->job);
    size_t length;
    memcpy(input, &scan->tables, sizeof scan->tables);
    cut_scan(scan, (fv_subsequence *)(input + sizeof scan->tables), data, &length);
    memset(data + length, 0, FV_SCAN_PADDING);
}
