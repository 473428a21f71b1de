#include "pipeline/hub/snapshot.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "pipeline/hub/download.h"
#include "pipeline/models/families/registry.h"

fovea_status fv_read_hub_contents(fv_read_json_fn *read, const void *source, const char *missing,
                                  fv_hub_contents *contents, fovea_error *err)
{
    fv_checkpoint_layout layout;
    FV_TRY(fv_find_layout(read, source, &layout, err));
    if (!layout.config)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s", missing);
    fovea_error why = {0};
    const fv_family *family = fv_find_family(&(fv_section){layout.config, FV_CONFIG_FILE, .err = &why});
    *contents = (fv_hub_contents){.multimodal = json_object_get(layout.config, "vision_config"),
                                  .has_video_processor = family && family->has_video_processor,
                                  .has_text_tower = family && family->read_text,
                                  .may_use_sentencepiece = family && !strcmp(family->name, "siglip")};
    memcpy(contents->subfolder, layout.subfolder, sizeof contents->subfolder);
    json_decref(layout.config);
    return family ? FOVEA_OK : fv_fail(err, why.status, "%s", why.message);
}

/* Below, a `name` begins at the repository's root. */
static fv_path name_of(const fv_snapshot *s, const char *file)
{
    return fv_path_of("%s%s", s->contents.subfolder, file);
}

static bool is_cut(const fv_snapshot *s, const char *name)
{
    return s->cut && fv_has_suffix(name, ".safetensors");
}

/* The vision side of a file that is cut keeps the file's name. */
static fv_path stored_name(const fv_snapshot *s, const char *name)
{
    if (s->side == FV_TEXT_SIDE && is_cut(s, name))
        return fv_path_of("%s" FV_TEXT_PREFIX "%s", s->contents.subfolder,
                          name + strlen(s->contents.subfolder));
    return fv_path_of("%s", name);
}

static fv_path path_of(const fv_snapshot *s, const char *name)
{
    return fv_path_of("%s/%s", fv_snapshot_path(s->repository, s->commit).text, stored_name(s, name).text);
}

static fovea_status bring(const fv_snapshot *s, const fv_blob *blob, bool held, fovea_error *err)
{
    const fv_path path = path_of(s, blob->file->name);
    bool intact;
    FV_TRY(fv_verify_old(blob, path.text, &intact, err));
    if (intact)
        return FOVEA_OK;
    if (held)
        fv_log(FV_LOG_WARNING, "%s differs from the hub's, and is fetched again", path.text);
    return fv_download(blob, s->commit, s->progress, s->user, err);
}

static fovea_status fetch(const fv_snapshot *s, const fv_remote_file *file, bool held, fovea_error *err)
{
    fv_extract extract = {0};
    if (is_cut(s, file->name))
        FV_TRY(fv_extract_tower(s->remote, file, s->side, &extract, err));
    const fv_path link = stored_name(s, file->name),
                  name = fv_path_of("%s%s", extract.header && s->side == FV_TEXT_SIDE ? FV_TEXT_PREFIX : "",
                                    file->etag);
    const fv_blob blob = {s->remote, s->repository, file, extract.header ? &extract : NULL,
                          name.text, link.text};
    const fovea_status status = bring(s, &blob, held, err);
    fv_extract_free(&extract);
    return status;
}

static fovea_status find_or_fetch(fv_snapshot *s, const char *commit, const char *name, bool *found,
                                  fovea_error *err)
{
    const fv_path path = path_of(s, name);
    struct stat link;
    const bool held = *found = lstat(path.text, &link) == 0; /* also if its blob is gone */
    const fovea_status format = held ? fv_verify_format(path.text, name, err) : FOVEA_OK;
    s->damaged |= format != FOVEA_OK;
    if (!s->remote || (held && format == FOVEA_OK && !s->verify))
        return format;

    fv_remote_file file;
    FV_TRY(fv_remote_stat(s->remote, commit, name, &file, err));
    if (!file.exists)
        return held ? fv_verify_format(path.text, name, err) : FOVEA_OK;
    memcpy(file.commit, commit, sizeof file.commit);
    *found = true;
    return fetch(s, &file, held, err);
}

/* Tells whether the file is in the snapshot now. What is missing there comes from `commit`. */
static fovea_status obtain(fv_snapshot *s, const char *commit, const char *name, bool *found,
                           fovea_error *err)
{
    fovea_error why;
    return find_or_fetch(s, commit, name, found, &why) == FOVEA_OK
               ? FOVEA_OK
               : fv_fail(err, why.status, "%s: %s", name, why.message);
}

static fovea_status require(fv_snapshot *s, const char *commit, const char *name, fovea_error *err)
{
    bool found;
    FV_TRY(obtain(s, commit, name, &found, err));
    return found ? FOVEA_OK : fv_fail(err, FOVEA_BAD_REQUEST, "it has no %s", name);
}

/* huggingface_hub caches file by file, so a missing file may be one that nobody has asked for. */
static fovea_status obtain_optional(fv_snapshot *s, const char *file, bool *found, fovea_error *err)
{
    const fv_path name = name_of(s, file);
    FV_TRY(obtain(s, s->commit, name.text, found, err));
    if (*found || fv_is_known_absent(s->repository, s->commit, name.text))
        return FOVEA_OK;
    if (s->remote)
        fv_remember_absent(s->repository, s->commit, name.text);
    else
        s->unsettled = file;
    return FOVEA_OK;
}

/* A vision-language model's tower is usually in one shard of many. Any other model is all tower. */
static fovea_status obtain_shards(fv_snapshot *s, const char *commit, json_t *weight_map, json_t *done,
                                  fovea_error *err)
{
    const char *tensor;
    json_t *shard;
    bool mixed = false;
    json_object_foreach(weight_map, tensor, shard) mixed |= fv_side_of(tensor) == s->side;
    json_object_foreach(weight_map, tensor, shard)
    {
        const char *file = json_is_string(shard) ? json_string_value(shard) : "";
        if ((mixed && fv_side_of(tensor) != s->side) || json_object_get(done, file))
            continue;
        if (!fv_is_safe_name(file))
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           FV_INDEX_FILE " puts %.100s in \"%.100s\": expected a plain file name", tensor,
                           file);
        FV_TRY(require(s, commit, name_of(s, file).text, err));
        if (json_object_set(done, file, shard))
            return fv_fail_memory(err);
    }
    return FOVEA_OK;
}

fovea_status fv_obtain_weights(fv_snapshot *s, fovea_error *err)
{
    const char *commit = s->conversion[0] ? s->conversion : s->commit;
    bool found;
    FV_TRY(obtain(s, commit, name_of(s, FV_WEIGHTS_FILE).text, &found, err));
    if (found)
        return FOVEA_OK;
    const fv_path name = name_of(s, FV_INDEX_FILE);
    FV_TRY(obtain(s, commit, name.text, &found, err));
    if (!found)
        return fv_fail(err, FOVEA_UNSUPPORTED, "it has neither " FV_WEIGHTS_FILE " nor " FV_INDEX_FILE);

    json_t *index = json_load_file(path_of(s, name.text).text, 0, NULL), *done = json_object();
    json_t *weight_map = json_object_get(index, "weight_map");
    const fovea_status status = json_object_size(weight_map)
                                    ? obtain_shards(s, commit, weight_map, done, err)
                                    : fv_fail(err, FOVEA_BAD_REQUEST, FV_INDEX_FILE " has no weight_map");
    json_decref(done);
    json_decref(index);
    return status;
}

/* The weights come last, so an interrupted download never looks complete. */
fovea_status fv_obtain_all(fv_snapshot *s, fovea_error *err)
{
    if (s->contents.subfolder[0])
        FV_TRY(require(s, s->commit, FV_MODULES_FILE, err));
    FV_TRY(require(s, s->commit, name_of(s, FV_CONFIG_FILE).text, err));
    bool alone, nested, video;
    FV_TRY(obtain_optional(s, FV_IMAGE_PROCESSOR_FILE, &alone, err));
    FV_TRY(obtain_optional(s, FV_PROCESSOR_FILE, &nested, err));
    if (!alone && !nested)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "it has no " FV_IMAGE_PROCESSOR_FILE ", so it does not take pictures");
    if (s->contents.has_video_processor)
        FV_TRY(obtain_optional(s, FV_VIDEO_PROCESSOR_FILE, &video, err));
    return fv_obtain_weights(s, err);
}

/* SigLIP's repositories have a tokenizer.json too, but that is not the tokenizer which transformers uses. */
static fovea_status obtain_tokenizer(fv_snapshot *s, fovea_error *err)
{
    bool configured, found = false;
    FV_TRY(obtain_optional(s, FV_TOKENIZER_CONFIG_FILE, &configured, err));
    if (s->contents.may_use_sentencepiece)
        FV_TRY(obtain_optional(s, FV_SENTENCEPIECE_FILE, &found, err));
    if (!found)
        FV_TRY(obtain_optional(s, FV_TOKENIZER_FILE, &found, err));
    if (found)
        return FOVEA_OK;
    FV_TRY(obtain_optional(s, FV_VOCABULARY_FILE, &found, err));
    return obtain_optional(s, FV_MERGES_FILE, &found, err);
}

fovea_status fv_obtain_text(fv_snapshot *s, fovea_error *err)
{
    s->side = FV_TEXT_SIDE;
    s->unsettled = NULL;
    FV_TRY(obtain_tokenizer(s, err));
    return fv_obtain_weights(s, err);
}
