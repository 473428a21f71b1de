#include "pipeline/checkpoint/places.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fovea_status read_places(json_t *header, fv_tensor_place *places, size_t *count, fovea_error *err)
{
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry)
    {
        json_int_t begin, end;
        if (strcmp(name, "__metadata__") == 0)
            continue;
        if (json_unpack(entry, "{s:[II!]}", "data_offsets", &begin, &end))
            return fv_fail(err, FOVEA_BAD_REQUEST, "tensor %.100s is malformed; expected two data_offsets",
                           name);
        if (begin < 0 || end < begin)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "tensor %.100s lies from %lld to %lld; expected offsets that rise from 0", name,
                           (long long)begin, (long long)end);
        places[(*count)++] = (fv_tensor_place){name, (uint64_t)begin, (uint64_t)end};
    }
    return FOVEA_OK;
}

static int by_place(const void *left, const void *right)
{
    const fv_tensor_place *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static fovea_status check_cover(const fv_tensor_place *places, size_t count, uint64_t bytes, fovea_error *err)
{
    uint64_t covered = 0;
    size_t i = 0;
    for (; i < count && places[i].begin <= covered; covered = places[i++].end) {
        if (places[i].begin < covered)
            return fv_fail(err, FOVEA_BAD_REQUEST, "tensors %.100s and %.100s overlap", places[i - 1].name,
                           places[i].name);
        if (places[i].end > bytes)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "is truncated: tensor %.100s needs %" PRIu64 " bytes of data, of %" PRIu64,
                           places[i].name, places[i].end, bytes);
    }
    const uint64_t next = i < count ? places[i].begin : bytes;
    if (next > covered)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "is damaged: no tensor covers bytes %" PRIu64 " to %" PRIu64 " of its data", covered,
                       next);
    return FOVEA_OK;
}

fovea_status fv_place_tensors(json_t *header, uint64_t bytes, fv_tensor_place **places, size_t *count,
                              fovea_error *err)
{
    fv_tensor_place *list = calloc(json_object_size(header) + 1, sizeof *list);
    if (!list)
        return fv_fail_memory(err);
    *count = 0;
    fovea_status status = read_places(header, list, count, err);
    qsort(list, *count, sizeof *list, by_place);
    if (status == FOVEA_OK)
        status = check_cover(list, *count, bytes, err);
    if (status == FOVEA_OK)
        *places = list;
    else
        free(list);
    return status;
}
