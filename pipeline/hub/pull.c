/* Which of a repository's files a tower needs, and whether they must be downloaded. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/hub/download.h"

static const char config_file[] = "config.json", single_file[] = "model.safetensors",
                  index_file[] = "model.safetensors.index.json";
static const char *const processor_files[] = {"preprocessor_config.json", "processor_config.json"};
static const char video_processor_file[] = "video_preprocessor_config.json";
static const char tower_key[] = "\"vision_config\"";

enum { MAX_CONFIG_BYTES = 64 << 20 };

typedef struct snapshot {
    const fv_repository *repository;
    char commit[FV_COMMIT_SIZE];
    bool tower_only;   /* weights are cut down to the tower's */
    fv_remote *remote; /* null to look in the cache alone */
    fovea_progress_fn *progress;
    void *user;
} snapshot;

static fv_path path_in(const snapshot *s, const char *name)
{
    return fv_path_of("%s/%s", fv_snapshot_path(s->repository, s->commit).text, name);
}

static bool holds(const snapshot *s, const char *name)
{
    return access(path_in(s, name).text, F_OK) == 0;
}

static fovea_status fetch(const snapshot *s, const fv_remote_file *file, fovea_error *err)
{
    const char *suffix = strrchr(file->name, '.');
    fv_extract extract = {0};
    if (s->tower_only && suffix && !strcmp(suffix, ".safetensors"))
        FV_TRY(fv_extract_tower(s->remote, file, &extract, err));
    const fv_download_order order = {.remote = s->remote,
                                     .into = s->repository,
                                     .file = file,
                                     .extract = extract.header ? &extract : NULL,
                                     .progress = s->progress,
                                     .user = s->user};
    const fovea_status status = fv_download(&order, err);
    fv_extract_free(&extract);
    return status;
}

/* Sets *found if the file is in the snapshot now. */
static fovea_status obtain(const snapshot *s, const char *name, bool *found, fovea_error *err)
{
    if (holds(s, name)) {
        *found = true;
        return FOVEA_OK;
    }
    if (!s->remote)
        return FOVEA_OK;

    fv_remote_file file;
    fovea_status status = fv_remote_stat(s->remote, s->commit, name, &file, err);
    if (status == FOVEA_OK && file.exists) {
        memcpy(file.commit, s->commit, sizeof file.commit);
        status = fetch(s, &file, err);
        *found = true;
    }
    return status == FOVEA_OK ? FOVEA_OK : fv_fail(err, status, "%s: %s", name, err->message);
}

static fovea_status require(const snapshot *s, const char *name, fovea_error *err)
{
    bool found = false;
    FV_TRY(obtain(s, name, &found, err));
    return found ? FOVEA_OK : fv_fail(err, FOVEA_BAD_REQUEST, "it has no %s", name);
}

/* A vision-language model's tower is usually in one shard of many. Any other model is all tower. */
static fovea_status obtain_shards(const snapshot *s, json_t *weight_map, fovea_error *err)
{
    const char *tensor;
    json_t *shard;
    bool mixed = false;
    json_object_foreach(weight_map, tensor, shard) mixed |= fv_is_of_tower(tensor);
    json_object_foreach(weight_map, tensor, shard)
    {
        if (mixed && !fv_is_of_tower(tensor))
            continue;
        const char *name = json_is_string(shard) ? json_string_value(shard) : "";
        if (!fv_is_safe_name(name))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s puts %.100s in \"%.100s\": expected a plain file name",
                           index_file, tensor, name);
        FV_TRY(require(s, name, err));
    }
    return FOVEA_OK;
}

static fovea_status obtain_weights(const snapshot *s, fovea_error *err)
{
    bool found = false;
    FV_TRY(obtain(s, single_file, &found, err));
    if (found)
        return FOVEA_OK;
    FV_TRY(obtain(s, index_file, &found, err));
    if (!found)
        return fv_fail(err, FOVEA_UNSUPPORTED, "it has neither %s nor %s", single_file, index_file);

    json_t *index = json_load_file(path_in(s, index_file).text, 0, NULL);
    json_t *weight_map = json_object_get(index, "weight_map");
    const fovea_status status = json_object_size(weight_map)
                                    ? obtain_shards(s, weight_map, err)
                                    : fv_fail(err, FOVEA_BAD_REQUEST, "%s has no weight_map", index_file);
    json_decref(index);
    return status;
}

/* The weights come last, so an interrupted download never looks complete. */
static fovea_status obtain_all(const snapshot *s, fovea_error *err)
{
    FV_TRY(require(s, config_file, err));
    bool processor = false, video = false;
    for (size_t i = 0; i < FV_COUNT(processor_files); i++)
        FV_TRY(obtain(s, processor_files[i], &processor, err));
    if (!processor)
        return fv_fail(err, FOVEA_UNSUPPORTED, "it has no %s, so it does not take pictures",
                       processor_files[0]);
    FV_TRY(obtain(s, video_processor_file, &video, err));
    return obtain_weights(s, err);
}

/* A model may lie in either cache. */
typedef struct places {
    snapshot whole, tower;
    const snapshot *chosen;
} places;

static bool is_complete(const snapshot *s, fovea_error *why)
{
    return obtain_all(s, why) == FOVEA_OK;
}

/* The revision is looked up in the cache of towers first, because only fovea writes there, and each pull
 * keeps that entry current. */
static bool find_cached(places *p, fovea_error *why)
{
    if (!fv_cached_commit(p->tower.repository, p->whole.commit) &&
        !fv_cached_commit(p->whole.repository, p->whole.commit))
        return false;
    memcpy(p->tower.commit, p->whole.commit, FV_COMMIT_SIZE);
    p->chosen = is_complete(&p->whole, why) ? &p->whole : is_complete(&p->tower, NULL) ? &p->tower : NULL;
    return p->chosen;
}

/* Whether the configuration is that of a larger model with a tower inside. */
static fovea_status is_multimodal(fv_remote *remote, const fv_remote_file *config, bool *answer,
                                  fovea_error *err)
{
    if (config->bytes > MAX_CONFIG_BYTES)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s has over %d bytes", config_file, MAX_CONFIG_BYTES);
    char *text = malloc(config->bytes + 1);
    if (!text)
        return fv_fail_memory(err);
    const fovea_status status = fv_remote_copy(remote, config, (fv_byte_range){0, config->bytes}, text, err);
    *answer = status == FOVEA_OK && memmem(text, config->bytes, tower_key, sizeof tower_key - 1);
    free(text);
    return status;
}

/* Every file comes from the commit that the revision names now, even if it moves meanwhile. */
static fovea_status download_snapshot(places *p, fv_remote *remote, fovea_error *err)
{
    const char *revision = p->whole.repository->revision;
    fv_remote_file config;
    FV_TRY(fv_remote_stat(remote, revision, config_file, &config, err));
    if (!config.exists)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the hub has no such model with a %s at revision %s",
                       config_file, revision);
    memcpy(p->whole.commit, config.commit, FV_COMMIT_SIZE);
    memcpy(p->tower.commit, config.commit, FV_COMMIT_SIZE);

    bool cut = false;
    if (obtain_weights(&p->whole, NULL) != FOVEA_OK)
        FV_TRY(is_multimodal(remote, &config, &cut, err));
    snapshot *s = cut ? &p->tower : &p->whole;
    s->remote = remote;
    p->chosen = s;
    FV_TRY(obtain_all(s, err));

    char older[FV_COMMIT_SIZE];
    if (!cut && fv_cached_commit(p->tower.repository, older))
        FV_TRY(fv_remember_commit(p->tower.repository, s->commit, err));
    return fv_remember_commit(s->repository, s->commit, err);
}

static fovea_status download(places *p, fovea_error *err)
{
    fv_remote remote;
    FV_TRY(fv_remote_open(&remote, p->whole.repository, err));
    const fovea_status status = download_snapshot(p, &remote, err);
    p->whole.remote = p->tower.remote = NULL;
    fv_remote_close(&remote);
    return status;
}

static bool is_offline(void)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = fv_variable("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < FV_COUNT(yes); i++)
        if (!strcasecmp(value, yes[i]))
            return true;
    return false;
}

static fovea_status find_snapshot(places *p, const char *model, bool refresh, fovea_error *err)
{
    fovea_error why = {FOVEA_BAD_REQUEST, "it has no such revision"};
    const bool cached = find_cached(p, &why);
    if (cached && (!refresh || is_offline()))
        return FOVEA_OK;
    if (is_offline())
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "HF_HUB_OFFLINE is set, and %s is neither a folder nor complete in %.200s: %s", model,
                       p->whole.repository->folder.text, why.message);
    const fovea_status status = download(p, &why);
    if (status != FOVEA_OK)
        return fv_fail(err, status, "%s is not a folder, and downloading it failed: %s", model, why.message);
    return FOVEA_OK;
}

fovea_status fovea_pull(const char *model, bool refresh, fovea_progress_fn *progress, void *user,
                        char **folder, fovea_error *err)
{
    *folder = NULL;
    if (!model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "no model was given");
    struct stat local;
    if (stat(model, &local) == 0) {
        if (!S_ISDIR(local.st_mode))
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "model %.300s is a file: expected the folder that holds %s", model, config_file);
        return (*folder = strdup(model)) ? FOVEA_OK : fv_fail_memory(err);
    }
    if (errno == EACCES && model[0] == '/')
        return fv_fail_file("open", model, err);

    fv_repository whole, tower;
    FV_TRY(fv_repository_locate(model, FV_HUB_CACHE, &whole, err));
    FV_TRY(fv_repository_locate(model, FV_TOWER_CACHE, &tower, err));
    places p = {.whole = {.repository = &whole, .progress = progress, .user = user},
                .tower = {.repository = &tower, .tower_only = true, .progress = progress, .user = user}};
    FV_TRY(find_snapshot(&p, model, refresh, err));
    *folder = strdup(fv_snapshot_path(p.chosen->repository, p.chosen->commit).text);
    return *folder ? FOVEA_OK : fv_fail_memory(err);
}
