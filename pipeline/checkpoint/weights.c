#include "pipeline/checkpoint/weights.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/checkpoint/layout.h"
#include "pipeline/checkpoint/section.h"

struct fv_weights {
    char *folder;
    bool text;
    json_t *index;   /* null for a single file, which is then shards[0] */
    json_t *names;   /* borrowed: the index's weight_map, or the single file's header */
    json_t *wrapped; /* from a name without wrappers to the stored one, where the two differ */
    fv_safetensors **shards;
    size_t shard_count;
    fv_tensor *used;
    size_t used_count;
};

static fovea_status find_shard(fv_weights *w, const char *file, fv_safetensors **shard, fovea_error *err)
{
    char rest[sizeof FV_TEXT_PREFIX + NAME_MAX];
    (void)snprintf(rest, sizeof rest, FV_TEXT_PREFIX "%s", file);
    if (w->text && fv_file_exists(w->folder, rest))
        file = rest;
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
    const fv_section index = fv_section_load(w->folder, FV_INDEX_FILE, &first);
    w->index = index.object;
    w->names = fv_section_child(&index, "weight_map").object;
    if (!w->names)
        fv_section_reject(&index, "weight_map", FOVEA_BAD_REQUEST, "an object");
    return first.status == FOVEA_OK ? FOVEA_OK : fv_fail(err, first.status, "%s", first.message);
}

/* The command keeps every tensor and its name, whichever class saved them. */
static fovea_status refuse_pickles(fovea_error *err)
{
    return fv_fail(err, FOVEA_UNSUPPORTED,
                   FV_PICKLE_FILE
                   ": pickles are not read. Convert it, in that folder, with: "
                   "python -c \"import glob, torch, safetensors.torch as s; "
                   "s.save_file({k: v.clone().contiguous() for f in glob.glob('pytorch_model*.bin') "
                   "for k, v in torch.load(f, 'cpu', weights_only=True).items()}, '" FV_WEIGHTS_FILE "')\"");
}

static fovea_status find_files(fv_weights *w, fovea_error *err)
{
    if (fv_file_exists(w->folder, FV_WEIGHTS_FILE)) {
        fv_safetensors *only;
        FV_TRY(find_shard(w, FV_WEIGHTS_FILE, &only, err));
        w->names = fv_safetensors_header(only);
        return FOVEA_OK;
    }
    if (fv_file_exists(w->folder, FV_INDEX_FILE))
        return load_index(w, err);
    if (fv_file_exists(w->folder, FV_PICKLE_FILE) || fv_file_exists(w->folder, FV_PICKLE_INDEX_FILE))
        return refuse_pickles(err);
    return fv_fail(err, FOVEA_BAD_REQUEST, "has no weights; expected " FV_WEIGHTS_FILE " or " FV_INDEX_FILE);
}

/* PyTorch adds one of these to the names within each module that is compiled, run in parallel, sharded or
 * checkpointed. That module may be the whole model or a single block. */
static bool is_wrapper(const char *part, size_t length)
{
    static const char *const wrappers[] = {"_orig_mod.", "module.", "_fsdp_wrapped_module.",
                                           "_checkpoint_wrapped_module."};
    for (size_t i = 0; i < FV_COUNT(wrappers); i++)
        if (length == strlen(wrappers[i]) && memcmp(part, wrappers[i], length) == 0)
            return true;
    return false;
}

/* A name that is too long to be asked for becomes empty. */
static fv_tensor_name unwrapped(const char *stored)
{
    fv_tensor_name plain = {""};
    char *end = plain.text;
    for (const char *part = strlen(stored) < sizeof plain.text ? stored : ""; *part;) {
        const char *dot = strchrnul(part, '.');
        const size_t length = (size_t)(dot - part) + (*dot != '\0');
        if (!is_wrapper(part, length))
            end = mempcpy(end, part, length);
        part += length;
    }
    return plain;
}

static fovea_status list_wrapped(fv_weights *w, fovea_error *err)
{
    if (!(w->wrapped = json_object()))
        return fv_fail_memory(err);
    for (void *at = json_object_iter(w->names); at; at = json_object_iter_next(w->names, at)) {
        const char *stored = json_object_iter_key(at);
        const fv_tensor_name plain = unwrapped(stored);
        if (!plain.text[0] || json_object_get(w->names, plain.text))
            continue;
        if (json_object_get(w->wrapped, plain.text))
            return fv_fail(err, FOVEA_BAD_REQUEST, "tensor %s is stored twice, in different wrappers",
                           plain.text);
        if (json_object_set_new(w->wrapped, plain.text, json_string(stored)))
            return fv_fail_memory(err);
    }
    return FOVEA_OK;
}

static const char *stored_name(const fv_weights *w, const char *name)
{
    const char *stored = json_string_value(json_object_get(w->wrapped, name));
    return stored ? stored : name;
}

static fovea_status open_weights(const char *folder, bool text, fv_weights **out, fovea_error *err)
{
    fv_weights *w = calloc(1, sizeof *w);
    if (!w)
        return fv_fail_memory(err);
    w->text = text;
    w->folder = strdup(folder);
    fovea_status status = w->folder ? find_files(w, err) : fv_fail_memory(err);
    if (status == FOVEA_OK)
        status = list_wrapped(w, err);
    if (status == FOVEA_OK)
        *out = w;
    else
        fv_weights_close(w);
    return status;
}

fovea_status fv_weights_open(const char *folder, fv_weights **out, fovea_error *err)
{
    return open_weights(folder, false, out, err);
}

fovea_status fv_weights_open_text(const char *folder, fv_weights **out, fovea_error *err)
{
    return open_weights(folder, true, out, err);
}

void fv_weights_close(fv_weights *weights)
{
    if (!weights)
        return;
    for (size_t i = 0; i < weights->shard_count; i++)
        fv_safetensors_close(weights->shards[i]);
    json_decref(weights->index);
    json_decref(weights->wrapped);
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
    return json_object_get(weights->names, stored_name(weights, name)) != NULL;
}

fovea_status fv_weights_find_root(const fv_weights *weights, const char *name, fv_tensor_name *root,
                                  fovea_error *err)
{
    bool found = false;
    for (void *at = json_object_iter(weights->names); at; at = json_object_iter_next(weights->names, at)) {
        fv_tensor_name plain = unwrapped(json_object_iter_key(at));
        if (strlen(plain.text) < strlen(name))
            continue;
        char *tail = plain.text + strlen(plain.text) - strlen(name);
        if (strcmp(tail, name) != 0 || (tail > plain.text && tail[-1] != '.'))
            continue;
        *tail = '\0';
        if (found)
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "has towers under both \"%.80s\" and \"%.80s\"; expected one. Save it alone",
                           root->text, plain.text);
        *root = plain;
        found = true;
    }
    return FOVEA_OK;
}

static fovea_status shard_of(fv_weights *w, const char *name, fv_safetensors **shard, fovea_error *err)
{
    if (!w->index)
        return find_shard(w, FV_WEIGHTS_FILE, shard, err);
    const json_t *entry = json_object_get(w->names, name);
    if (!entry)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s is missing", FV_INDEX_FILE, name);
    const char *file = json_string_value(entry);
    if (!file || strchr(file, '/') || strlen(file) > NAME_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s is in %.80s; expected a file of this folder",
                       FV_INDEX_FILE, name, file ? file : "something that is not a string");
    return find_shard(w, file, shard, err);
}

fv_tensor fv_weights_peek(fv_weights *weights, const char *name)
{
    fv_safetensors *shard;
    fovea_error ignored; /* fv_weights_get reports the same error later */
    name = stored_name(weights, name);
    return shard_of(weights, name, &shard, &ignored) == FOVEA_OK ? fv_safetensors_peek(shard, name)
                                                                 : (fv_tensor){.type = ""};
}

fovea_status fv_weights_get(fv_weights *weights, const char *name, const char *type, fv_shape shape,
                            fv_tensor *tensor, fovea_error *err)
{
    fv_safetensors *shard;
    name = stored_name(weights, name);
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
