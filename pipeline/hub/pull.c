/* Which commit of a model is used, from which cache, and whether the hub must be asked. */
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "pipeline/hub/conversion.h"
#include "pipeline/hub/snapshot.h"

/* A model may lie in either cache. */
typedef struct places {
    fv_snapshot whole, tower;
    fv_snapshot *chosen; /* null unless it has every file that a tower cannot do without */
} places;

/* ---- The cache ---- */

static bool is_usable(fv_snapshot *s, fovea_error *why)
{
    const fv_path folder = fv_snapshot_path(s->repository, s->commit);
    return fv_read_hub_contents(fv_read_json_in_folder, folder.text, "it has no " FV_CONFIG_FILE,
                                &s->contents, why) == FOVEA_OK &&
           fv_obtain_all(s, why) == FOVEA_OK;
}

/* The revision is looked up in the cache of towers first, because only fovea writes there, and each pull
 * keeps that entry current. */
static void find_cached(places *p, fovea_error *why)
{
    if (!fv_cached_commit(p->tower.repository, p->whole.commit) &&
        !fv_cached_commit(p->whole.repository, p->whole.commit))
        return;
    memcpy(p->tower.commit, p->whole.commit, FV_COMMIT_SIZE);
    p->chosen = is_usable(&p->whole, why) ? &p->whole : NULL;
    if (p->chosen && !p->chosen->unsettled)
        return;
    fovea_error flaw;
    if (is_usable(&p->tower, &flaw)) {
        p->chosen = &p->tower;
        p->tower.unsettled = NULL; /* every release has asked for each optional file before the weights */
    } else if (p->tower.damaged) {
        *why = flaw;
    }
}

/* transformers also goes on without such a file, but may then preprocess differently from other machines. */
static fovea_status use_unsettled(const places *p, const char *reason)
{
    const fv_repository *repository = p->chosen->repository;
    if (p->chosen->unsettled)
        fv_log(FV_LOG_WARNING,
               "%s: the cache lacks %s. If the hub has that file, results and fingerprint may be wrong until "
               "`fovea pull` has fetched it. The hub cannot tell: %s",
               repository->name, p->chosen->unsettled, reason);
    return FOVEA_OK;
}

/* ---- The hub ---- */

typedef struct revision {
    fv_remote *remote;
    const char *name;
    char *commit; /* empty until a file has been found */
} revision;

/* Every file comes from the commit that the revision names at first, even if it moves meanwhile. */
static fovea_status read_json_on_hub(const void *source, const char *name, json_t **document,
                                     fovea_error *err)
{
    const revision *r = source;
    *document = NULL;
    fv_remote_file file;
    FV_TRY(fv_remote_stat(r->remote, r->commit[0] ? r->commit : r->name, name, &file, err));
    if (!file.exists)
        return FOVEA_OK;
    if (!r->commit[0])
        memcpy(r->commit, file.commit, FV_COMMIT_SIZE);
    fovea_error why;
    return fv_remote_json(r->remote, &file, document, &why) == FOVEA_OK
               ? FOVEA_OK
               : fv_fail(err, why.status, "%s: %s", name, why.message);
}

/* Learns the revision's commit and contents, and writes nothing. */
static fovea_status look_up(places *p, fv_remote *remote, const char *name, fovea_error *err)
{
    char commit[FV_COMMIT_SIZE] = "";
    const fv_path missing =
        fv_path_of("the hub has no such model with a " FV_CONFIG_FILE " at revision %s", name);
    fv_hub_contents contents;
    FV_TRY(fv_read_hub_contents(read_json_on_hub, &(revision){remote, name, commit}, missing.text, &contents,
                                err));
    memcpy(p->whole.commit, commit, FV_COMMIT_SIZE);
    memcpy(p->tower.commit, commit, FV_COMMIT_SIZE);
    p->whole.contents = p->tower.contents = contents;
    return FOVEA_OK;
}

static fovea_status has_either(fv_remote *remote, const fv_snapshot *s, const char *single, const char *index,
                               bool *answer, fovea_error *err)
{
    const char *const files[] = {single, index};
    fv_remote_file file = {0};
    for (size_t i = 0; i < FV_COUNT(files) && !file.exists; i++)
        FV_TRY(fv_remote_stat(remote, s->commit, fv_path_of("%s%s", s->contents.subfolder, files[i]).text,
                              &file, err));
    *answer = file.exists;
    return FOVEA_OK;
}

static fovea_status convert_if_pickled(fv_remote *remote, fv_snapshot *s, fovea_error *err)
{
    bool safe, pickled = false;
    FV_TRY(has_either(remote, s, FV_WEIGHTS_FILE, FV_INDEX_FILE, &safe, err));
    if (!safe)
        FV_TRY(has_either(remote, s, FV_PICKLE_FILE, FV_PICKLE_INDEX_FILE, &pickled, err));
    fovea_error why;
    if (!pickled || fv_find_conversion(remote, s->commit, s->conversion, &why) == FOVEA_OK)
        return FOVEA_OK;
    return fv_fail(
        err, why.status,
        "its weights are pickled, and no conversion to safetensors was found: %.150s. Have the hub's "
        "safetensors/convert space make one, name a pull request that you trust as %s@refs/pr/N, "
        "or download the model and give fovea its folder",
        why.message, s->repository->name);
}

static fovea_status fill(places *p, fv_remote *remote, fovea_error *err)
{
    p->chosen = &p->whole;
    if (fv_obtain_weights(&p->whole, NULL) != FOVEA_OK) {
        FV_TRY(convert_if_pickled(remote, &p->tower, err));
        p->tower.cut = p->tower.contents.multimodal;
        if (p->tower.cut || p->tower.conversion[0])
            p->chosen = &p->tower;
    }
    p->chosen->remote = remote;
    const fovea_status status = fv_obtain_all(p->chosen, err);
    p->chosen->remote = NULL;
    return status;
}

static fovea_status remember_commit(const places *p, fovea_error *err)
{
    char older[FV_COMMIT_SIZE];
    if (fv_cached_commit(p->tower.repository, older))
        FV_TRY(fv_remember_commit(p->tower.repository, p->chosen->commit, err));
    return fv_remember_commit(p->chosen->repository, p->chosen->commit, err);
}

/* Only a refresh moves on from a commit that was in use. Otherwise that commit is completed or repaired. */
static fovea_status download(places *p, bool refresh, fovea_error *err)
{
    const bool stays = !refresh && (p->chosen || p->whole.damaged || p->tower.damaged);
    const bool optional = !refresh && p->chosen;
    fv_remote remote;
    fovea_status status = fv_remote_open(&remote, p->whole.repository, err);
    remote.may_be_unreachable = optional;
    if (status == FOVEA_OK)
        status = look_up(p, &remote, stays ? p->whole.commit : p->whole.repository->revision, err);
    remote.may_be_unreachable = false;
    if (status == FOVEA_OK)
        status = fill(p, &remote, err);
    else if (optional)
        status = use_unsettled(p, err->message);
    fv_remote_close(&remote);
    /* A tower that has replaced a damaged model is found through that model's revision. */
    return status == FOVEA_OK && !stays ? remember_commit(p, err) : status;
}

static fovea_status find_snapshot(places *p, const char *model, bool refresh, fovea_error *err)
{
    fovea_error why = {FOVEA_BAD_REQUEST, "it has no such revision"};
    find_cached(p, &why);
    if (p->chosen && !p->chosen->unsettled && !refresh)
        return FOVEA_OK;
    const char *offline = fv_offline_variable();
    if (offline && p->chosen)
        return use_unsettled(p, fv_path_of("%s is set", offline).text);
    if (offline)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s is set, and %s is neither a folder nor complete in %.200s: %s", offline, model,
                       p->whole.repository->folder.text, why.message);
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium cannot start");
    const fovea_status status = download(p, refresh, &why);
    if (status != FOVEA_OK)
        return fv_fail(err, status, "%s is not a folder, and downloading it failed: %s", model, why.message);
    return FOVEA_OK;
}

/* ---- The text side ---- */

static fovea_status download_text(places *p, bool optional, fovea_error *err)
{
    fv_snapshot *s = p->chosen;
    fv_remote remote;
    fovea_status status = fv_remote_open(&remote, p->whole.repository, err);
    remote.may_be_unreachable = optional;
    if (status == FOVEA_OK && s->cut && !s->conversion[0])
        status = convert_if_pickled(&remote, s, err);
    s->remote = &remote;
    if (status == FOVEA_OK)
        status = fv_obtain_text(s, err);
    s->remote = NULL;
    fv_remote_close(&remote);
    return status;
}

/* It comes from the vision side's commit, and joins it in its snapshot, however long ago that was fetched. */
static fovea_status find_text(places *p, const char *model, bool refresh, fovea_error *err)
{
    fv_snapshot *s = p->chosen;
    s->cut = s == &p->tower && s->contents.multimodal;
    fovea_error why;
    const bool cached = fv_obtain_text(s, &why) == FOVEA_OK;
    const char *offline = fv_offline_variable();
    if (cached && (offline || (!s->unsettled && !refresh)))
        return FOVEA_OK;
    if (offline)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "%s is set, and the cache lacks the text side of %s: fetch it with `fovea pull --text-tower`",
            offline, model);
    const bool optional = cached && !refresh;
    const fovea_status status = download_text(p, optional, &why);
    if (status != FOVEA_OK && !optional)
        return fv_fail(err, status, "downloading the text side of %s failed: %s", model, why.message);
    if (status != FOVEA_OK)
        fv_log(FV_LOG_WARNING, "%s: the cache may lack a file of the tokenizer. The hub cannot tell: %s",
               model, why.message);
    return FOVEA_OK;
}

/* ---- The entry points ---- */

static fovea_status pull(const char *model, bool refresh, bool text, fovea_progress_fn *progress, void *user,
                         char **folder, fovea_error *err)
{
    *folder = NULL;
    if (!model)
        return fv_fail(err, FOVEA_BAD_REQUEST, "no model was given");
    struct stat local;
    if (stat(model, &local) == 0) {
        if (!S_ISDIR(local.st_mode))
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "model %.300s is a file: expected the folder that holds " FV_CONFIG_FILE, model);
        return (*folder = strdup(model)) ? FOVEA_OK : fv_fail_memory(err);
    }
    if (errno == EACCES && model[0] == '/')
        return fv_fail_file("open", model, err);

    fv_repository whole, tower;
    FV_TRY(fv_repository_locate(model, FV_HUB_CACHE, &whole, err));
    FV_TRY(fv_repository_locate(model, FV_TOWER_CACHE, &tower, err));
    const fv_snapshot blank = {
        .verify = refresh, .progress = fv_progress_is_disabled() ? NULL : progress, .user = user};
    places p = {.whole = blank, .tower = blank};
    p.whole.repository = &whole;
    p.tower.repository = &tower;
    FV_TRY(find_snapshot(&p, model, refresh, err));
    if (text && p.chosen->contents.has_text_tower)
        FV_TRY(find_text(&p, model, refresh, err));
    *folder = strdup(fv_snapshot_path(p.chosen->repository, p.chosen->commit).text);
    return *folder ? FOVEA_OK : fv_fail_memory(err);
}

fovea_status fovea_pull(const char *model, bool refresh, fovea_progress_fn *progress, void *user,
                        char **folder, fovea_error *err)
{
    return pull(model, refresh, false, progress, user, folder, err);
}

fovea_status fovea_pull_text(const char *model, bool refresh, fovea_progress_fn *progress, void *user,
                             char **folder, fovea_error *err)
{
    return pull(model, refresh, true, progress, user, folder, err);
}
