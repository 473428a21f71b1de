#include "pipeline/hub/extract.h"

#include <endian.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/checkpoint/places.h"

enum { DATA_ALIGNMENT = 64 };

fv_side fv_side_of(const char *tensor)
{
    return strstr(tensor, "visual") || strstr(tensor, "vision") ? FV_VISION_SIDE : FV_TEXT_SIDE;
}

void fv_extract_free(fv_extract *extract)
{
    free(extract->header);
    free(extract->spans);
    *extract = (fv_extract){0};
}

static fovea_status read_header(fv_remote *remote, const fv_remote_file *file, json_t **header,
                                fv_byte_range *data, fovea_error *err)
{
    uint64_t length = 0;
    if (file->bytes > FV_LENGTH_BYTES)
        FV_TRY(fv_remote_copy(remote, file, (fv_byte_range){0, FV_LENGTH_BYTES}, &length, err));
    length = le64toh(length);
    if (!length || length > FV_MIN(file->bytes - FV_LENGTH_BYTES, FV_MAX_HEADER_BYTES))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "not a safetensors file: its header claims %" PRIu64 " bytes of %" PRIu64, length,
                       file->bytes);
    *data = (fv_byte_range){FV_LENGTH_BYTES + length, file->bytes};

    char *text = malloc(length);
    if (!text)
        return fv_fail_memory(err);
    fovea_status status =
        fv_remote_copy(remote, file, (fv_byte_range){FV_LENGTH_BYTES, data->begin}, text, err);
    *header = status == FOVEA_OK ? json_loadb(text, length, 0, NULL) : NULL;
    if (status == FOVEA_OK && !json_is_object(*header))
        status = fv_fail(err, FOVEA_BAD_REQUEST, "the header is not a JSON object");
    free(text);
    return status;
}

/* Removes the other tensors from the header, and lays the tower's end to end. Those that are neighbours in
 * the original share a byte range, and so an HTTP request. */
static void keep_tower(json_t *header, fv_side side, const fv_tensor_place *places, size_t count,
                       uint64_t data_start, fv_extract *extract)
{
    json_object_del(header, "__metadata__");
    for (const fv_tensor_place *place = places; place < places + count; place++) {
        if (fv_side_of(place->name) != side) {
            json_object_del(header, place->name);
            continue;
        }
        const fv_byte_range span = {data_start + place->begin, data_start + place->end};
        if (extract->span_count && extract->spans[extract->span_count - 1].end == span.begin)
            extract->spans[extract->span_count - 1].end = span.end;
        else
            extract->spans[extract->span_count++] = span;
        const json_t *offsets = json_object_get(json_object_get(header, place->name), "data_offsets");
        json_integer_set(json_array_get(offsets, 0), (json_int_t)extract->bytes);
        extract->bytes += span.end - span.begin;
        json_integer_set(json_array_get(offsets, 1), (json_int_t)extract->bytes);
    }
}

static fovea_status write_header(const json_t *header, fv_extract *extract, fovea_error *err)
{
    const size_t flags = JSON_COMPACT | JSON_SORT_KEYS, text_bytes = json_dumpb(header, NULL, 0, flags);
    extract->header_bytes = FV_ROUND_UP(FV_LENGTH_BYTES + text_bytes, DATA_ALIGNMENT);
    if (!text_bytes || !(extract->header = malloc(extract->header_bytes)))
        return fv_fail_memory(err);
    const uint64_t length = htole64(extract->header_bytes - FV_LENGTH_BYTES);
    memset(extract->header, ' ', extract->header_bytes);
    memcpy(extract->header, &length, FV_LENGTH_BYTES);
    if (json_dumpb(header, (char *)extract->header + FV_LENGTH_BYTES, text_bytes, flags) != text_bytes)
        return fv_fail_memory(err);
    extract->bytes += extract->header_bytes;
    return FOVEA_OK;
}

static fovea_status describe(json_t *header, fv_side side, fv_byte_range data, fv_extract *extract,
                             fovea_error *err)
{
    fv_tensor_place *places;
    size_t count, kept = 0;
    FV_TRY(fv_place_tensors(header, data.end - data.begin, &places, &count, err));
    for (size_t i = 0; i < count; i++)
        kept += fv_side_of(places[i].name) == side;
    const bool cuts = (kept > 0 || side == FV_TEXT_SIDE) && kept < count;
    if (cuts && (extract->spans = calloc(kept + 1, sizeof *extract->spans)))
        keep_tower(header, side, places, count, data.begin, extract);
    free(places);
    return !cuts ? FOVEA_OK : extract->spans ? write_header(header, extract, err) : fv_fail_memory(err);
}

fovea_status fv_extract_tower(fv_remote *remote, const fv_remote_file *file, fv_side side,
                              fv_extract *extract, fovea_error *err)
{
    *extract = (fv_extract){0};
    json_t *header = NULL;
    fv_byte_range data;
    fovea_status status = read_header(remote, file, &header, &data, err);
    if (status == FOVEA_OK)
        status = describe(header, side, data, extract, err);
    json_decref(header);
    if (status != FOVEA_OK)
        fv_extract_free(extract);
    return status;
}
