#include "pipeline/hub/extract.h"

#include <endian.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* A file is the header's length, the JSON header, then the data. The limit is the format's own. */
enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000, DATA_ALIGNMENT = 64 };

typedef struct tensor {
    fv_byte_range span; /* in the file */
    json_t *offsets;    /* in its header */
} tensor;

bool fv_is_of_tower(const char *name)
{
    return strstr(name, "visual") || strstr(name, "vision");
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
    if (file->bytes > LENGTH_BYTES)
        FV_TRY(fv_remote_copy(remote, file, (fv_byte_range){0, LENGTH_BYTES}, &length, err));
    length = le64toh(length);
    if (!length || length > FV_MIN(file->bytes - LENGTH_BYTES, MAX_HEADER_BYTES))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "not a safetensors file: its header claims %" PRIu64 " bytes of %" PRIu64, length,
                       file->bytes);
    *data = (fv_byte_range){LENGTH_BYTES + length, file->bytes};

    char *text = malloc(length);
    if (!text)
        return fv_fail_memory(err);
    fovea_status status = fv_remote_copy(remote, file, (fv_byte_range){LENGTH_BYTES, data->begin}, text, err);
    *header = status == FOVEA_OK ? json_loadb(text, length, 0, NULL) : NULL;
    if (status == FOVEA_OK && !json_is_object(*header))
        status = fv_fail(err, FOVEA_BAD_REQUEST, "the header is not a JSON object");
    free(text);
    return status;
}

/* Removes the tensors that are not the tower's, and returns whether there were any. */
static bool keep_tower(json_t *header)
{
    json_object_del(header, "__metadata__");
    const size_t before = json_object_size(header);
    const char *name;
    json_t *entry;
    void *next;
    json_object_foreach_safe(header, next, name, entry)
    {
        if (!fv_is_of_tower(name))
            json_object_del(header, name);
    }
    return json_object_size(header) < before;
}

static int by_place(const void *left, const void *right)
{
    const fv_byte_range *a = &((const tensor *)left)->span, *b = &((const tensor *)right)->span;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static fovea_status list_tensors(json_t *header, fv_byte_range data, tensor *tensors, fovea_error *err)
{
    const char *name;
    json_t *entry;
    size_t count = 0;
    json_object_foreach(header, name, entry)
    {
        json_t *offsets = json_object_get(entry, "data_offsets");
        json_int_t begin, end;
        if (json_unpack(offsets, "[II!]", &begin, &end) || begin < 0 || end < begin ||
            (uint64_t)end > data.end - data.begin)
            return fv_fail(err, FOVEA_BAD_REQUEST, "tensor %.100s has no data_offsets within the file", name);
        tensors[count++] = (tensor){{data.begin + (uint64_t)begin, data.begin + (uint64_t)end}, offsets};
    }
    qsort(tensors, count, sizeof *tensors, by_place);
    return FOVEA_OK;
}

/* Lays the tensors end to end. Those that are neighbours in the original share a byte range, and so an HTTP
 * request. */
static fovea_status close_gaps(const tensor *tensors, size_t count, fv_extract *extract, fovea_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const fv_byte_range span = tensors[i].span;
        if (i && span.begin < tensors[i - 1].span.end)
            return fv_fail(err, FOVEA_BAD_REQUEST, "two tensors overlap at byte %" PRIu64, span.begin);
        if (i && span.begin == tensors[i - 1].span.end)
            extract->spans[extract->span_count - 1].end = span.end;
        else
            extract->spans[extract->span_count++] = span;
        json_integer_set(json_array_get(tensors[i].offsets, 0), (json_int_t)extract->bytes);
        extract->bytes += span.end - span.begin;
        json_integer_set(json_array_get(tensors[i].offsets, 1), (json_int_t)extract->bytes);
    }
    return FOVEA_OK;
}

static fovea_status write_header(const json_t *header, fv_extract *extract, fovea_error *err)
{
    const size_t flags = JSON_COMPACT | JSON_SORT_KEYS, text_bytes = json_dumpb(header, NULL, 0, flags);
    extract->header_bytes = FV_ROUND_UP(LENGTH_BYTES + text_bytes, DATA_ALIGNMENT);
    if (!text_bytes || !(extract->header = malloc(extract->header_bytes)))
        return fv_fail_memory(err);
    const uint64_t length = htole64(extract->header_bytes - LENGTH_BYTES);
    memset(extract->header, ' ', extract->header_bytes);
    memcpy(extract->header, &length, LENGTH_BYTES);
    if (json_dumpb(header, (char *)extract->header + LENGTH_BYTES, text_bytes, flags) != text_bytes)
        return fv_fail_memory(err);
    extract->bytes += extract->header_bytes;
    return FOVEA_OK;
}

static fovea_status describe(json_t *header, fv_byte_range data, fv_extract *extract, fovea_error *err)
{
    const size_t count = json_object_size(header);
    tensor *tensors = calloc(count, sizeof *tensors);
    extract->spans = calloc(count, sizeof *extract->spans);
    fovea_status status =
        tensors && extract->spans ? list_tensors(header, data, tensors, err) : fv_fail_memory(err);
    if (status == FOVEA_OK)
        status = close_gaps(tensors, count, extract, err);
    free(tensors);
    return status == FOVEA_OK ? write_header(header, extract, err) : status;
}

fovea_status fv_extract_tower(fv_remote *remote, const fv_remote_file *file, fv_extract *extract,
                              fovea_error *err)
{
    *extract = (fv_extract){0};
    json_t *header = NULL;
    fv_byte_range data;
    fovea_status status = read_header(remote, file, &header, &data, err);
    if (status == FOVEA_OK && keep_tower(header) && json_object_size(header))
        status = describe(header, data, extract, err);
    json_decref(header);
    if (status != FOVEA_OK)
        fv_extract_free(extract);
    return status;
}
