#include "pipeline/checkpoint/weights.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/checkpoint/section.h"

static const char SINGLE_FILE[] = "model.safetensors", INDEX_FILE[] = "model.safetensors.index.json";

struct fv_weights {
    char *folder;
    json_t *index, *weight_map; /* null for a single file, which is then shards[0] */
    fv_safetensors **shards;
    size_t shard_count;
    fv_tensor *used;
    size_t used_count;
};

static fovea_status find_shard(fv_weights *w, const char *file, fv_safetensors **shard, fovea_error *err)
{
    for (size_t i = 0; i < w->shard_count; i++) {
        *shard = w->shards[i];
        if (strcmp(fv_safetensors_file(*shard), file) == 0)
            return FOVEA_OK;
    }
    fv_safetensors **shards = reallocarray(w->shards, w->shard_count + 1, sizeof(fv_safetensors *));
    if (!shards)
        return fv_fail_memory(err);
    w->shards = shards;
    FV_TRY(fv_safetensors_open(w->folder, file, shard, err));
    shards[w->shard_count++] = *shard;
    return FOVEA_OK;
}

static fovea_status load_index(fv_weights *w, fovea_error *err)
{
    fovea_error first = {0};
    const fv_section index = fv_section_load(w->folder, INDEX_FILE, &first);
    w->index = index.object;
    w->weight_map = fv_section_child(&index, "weight_map").object;
    if (!w->weight_map)
        fv_section_reject(&index, "weight_map", FOVEA_BAD_REQUEST, "an object");
    return first.status == FOVEA_OK ? FOVEA_OK : fv_fail(err, first.status, "%s", first.message);
}

static fovea_status find_files(fv_weights *w, fovea_error *err)
{
    fv_safetensors *only;
    if (fv_file_exists(w->folder, SINGLE_FILE))
        return find_shard(w, SINGLE_FILE, &only, err);
    if (fv_file_exists(w->folder, INDEX_FILE))
        return load_index(w, err);
    if (fv_file_exists(w->folder, "pytorch_model.bin"))
        return fv_fail(err, FOVEA_UNSUPPORTED, "pytorch_model.bin: pickled weights are not read; expected %s",
                       SINGLE_FILE);
    return fv_fail(err, FOVEA_BAD_REQUEST, "has no weights; expected %s or %s", SINGLE_FILE, INDEX_FILE);
}

fovea_status fv_weights_open(const char *folder, fv_weights **out, fovea_error *err)
{
    fv_weights *w = calloc(1, sizeof *w);
    if (!w)
        return fv_fail_memory(err);
    w->folder = strdup(folder);
    const fovea_status status = w->folder ? find_files(w, err) : fv_fail_memory(err);
    if (status == FOVEA_OK)
        *out = w;
    else
        fv_weights_close(w);
    return status;
}

void fv_weights_close(fv_weights *weights)
{
    if (!weights)
        return;
    for (size_t i = 0; i < weights->shard_count; i++)
        fv_safetensors_close(weights->shards[i]);
    json_decref(weights->index);
    free(weights->shards);
    free(weights->used);
    free(weights->folder);
    free(weights);
}

const char *fv_weights_folder(const fv_weights *weights)
{
    return weights->folder;
}

bool fv_weights_has(const fv_weights *weights, const char *name)
{
    return weights->index ? json_object_get(weights->weight_map, name) != NULL
                          : fv_safetensors_has(weights->shards[0], name);
}

static fovea_status shard_of(fv_weights *w, const char *name, fv_safetensors **shard, fovea_error *err)
{
    if (!w->index)
        return find_shard(w, SINGLE_FILE, shard, err);
    const json_t *entry = json_object_get(w->weight_map, name);
    if (!entry)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s is missing", INDEX_FILE, name);
    const char *file = json_string_value(entry);
    if (!file || strchr(file, '/') || strlen(file) > NAME_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s is in %.80s; expected a file of this folder",
                       INDEX_FILE, name, file ? file : "something that is not a string");
    return find_shard(w, file, shard, err);
}

fv_tensor fv_weights_peek(fv_weights *weights, const char *name)
{
    fv_safetensors *shard;
    fovea_error ignored; /* fv_weights_get reports the same error later */
    return shard_of(weights, name, &shard, &ignored) == FOVEA_OK ? fv_safetensors_peek(shard, name)
                                                                 : (fv_tensor){.type = ""};
}

fovea_status fv_weights_get(fv_weights *weights, const char *name, const char *type, fv_shape shape,
                            fv_tensor *tensor, fovea_error *err)
{
    fv_safetensors *shard;
    FV_TRY(shard_of(weights, name, &shard, err));
    FV_TRY(fv_safetensors_get_typed(shard, name, type, shape, tensor, err));

    fv_tensor *used = reallocarray(weights->used, weights->used_count + 1, sizeof *used);
    if (!used)
        return fv_fail_memory(err);
    weights->used = used;
    used[weights->used_count++] = *tensor;
    return FOVEA_OK;
}

const fv_tensor *fv_weights_used(const fv_weights *weights, size_t *count)
{
    *count = weights->used_count;
    return weights->used;
}

void fv_weights_evict(const fv_weights *weights)
{
    for (size_t i = 0; i < weights->shard_count; i++)
        fv_safetensors_evict(weights->shards[i]);
}
