#include "pipeline/hub/cache.h"

#include <assert.h>
#include <errno.h>
#include <pwd.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/checkpoint/layout.h"

enum { MAX_VARIABLE = 1024, MAX_NAME = 160 };

fv_path fv_path_of(const char *format, ...)
{
    fv_path path;
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    assert(length >= 0 && (size_t)length < sizeof path.text);
    return path;
}

const char *fv_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool fv_is_safe_name(const char *name)
{
    const size_t length = strspn(name, FV_NAME_CHARACTERS);
    return length && length <= MAX_NAME && !name[length] && name[0] != '.' && name[0] != '-';
}

bool fv_has_suffix(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, suffix) == 0;
}

bool fv_is_hex(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

/* The number of safe names that slashes separate in `text`, or 0 if there is anything else. */
static int count_safe_names(const char *text)
{
    fv_path copy = fv_path_of("%s", text);
    int count = 0;
    for (char *rest = copy.text; rest; count++)
        if (!fv_is_safe_name(strsep(&rest, "/")))
            return 0;
    return count;
}

static bool parse_name(const char *model, fv_repository *r)
{
    const char *at = strchrnul(model, '@'), *revision = *at ? at + 1 : "main";
    if ((size_t)(at - model) >= sizeof r->name || strlen(revision) >= sizeof r->revision)
        return false;
    snprintf(r->name, sizeof r->name, "%.*s", (int)(at - model), model);
    snprintf(r->revision, sizeof r->revision, "%s", revision);
    /* In the cache, "--" stands for the slash. */
    return count_safe_names(r->name) == 2 && !strstr(r->name, "--") && count_safe_names(r->revision) > 0;
}

/* Replaces *path by the variable, with `suffix` appended and "~" expanded, if it is set. */
static fovea_status override(fv_path *path, const char *name, const char *suffix, const char *user_home,
                             fovea_error *err)
{
    const char *value = fv_variable(name);
    if (!value)
        return FOVEA_OK;
    if (strlen(value) > MAX_VARIABLE)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s is longer than %d bytes", name, MAX_VARIABLE);
    const bool tilde = value[0] == '~' && (value[1] == '/' || !value[1]);
    *path = fv_path_of("%s%s%s", tilde ? user_home : "", value + tilde, suffix);
    return FOVEA_OK;
}

static fovea_status locate_cache(fv_hub_cache which, fv_path *token_file, fv_path *cache, fovea_error *err)
{
    struct passwd entry, *user = NULL;
    char strings[MAX_VARIABLE];
    if (!fv_variable("HOME"))
        getpwuid_r(getuid(), &entry, strings, sizeof strings, &user);
    fv_path user_home = fv_path_of("%s", user ? user->pw_dir : "");
    FV_TRY(override(&user_home, "HOME", "", "~", err));

    fv_path home = fv_path_of("%s/.cache/huggingface", user_home.text);
    FV_TRY(override(&home, "XDG_CACHE_HOME", "/huggingface", user_home.text, err));
    FV_TRY(override(&home, "HF_HOME", "", user_home.text, err));
    *token_file = fv_path_of("%s/token", home.text);
    FV_TRY(override(token_file, "HF_TOKEN_PATH", "", user_home.text, err));
    if (which == FV_TOWER_CACHE) {
        *cache = fv_path_of("%s/assets/fovea/towers", home.text);
        return override(cache, "HF_ASSETS_CACHE", "/fovea/towers", user_home.text, err);
    }
    *cache = fv_path_of("%s/hub", home.text);
    FV_TRY(override(cache, "HUGGINGFACE_HUB_CACHE", "", user_home.text, err));
    return override(cache, "HF_HUB_CACHE", "", user_home.text, err);
}

fovea_status fv_repository_locate(const char *model, fv_hub_cache which, fv_repository *r, fovea_error *err)
{
    if (!parse_name(model, r))
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "model \"%.300s\" is neither a folder nor a hub name like ORG/NAME or ORG/NAME@REVISION", model);
    fv_path cache;
    FV_TRY(locate_cache(which, &r->token_file, &cache, err));
    const int org = (int)strcspn(r->name, "/");
    const fv_path leaf = fv_path_of("models--%.*s--%s", org, r->name, r->name + org + 1);
    r->folder = fv_path_of("%s/%s", cache.text, leaf.text);
    r->locks = fv_path_of("%s/.locks/%s", cache.text, leaf.text);
    return FOVEA_OK;
}

fovea_status fv_fail_file(const char *verb, const char *path, fovea_error *err)
{
    return fv_fail(err, FOVEA_INTERNAL, "cannot %s %.300s: %m", verb, path);
}

fovea_status fv_make_parents(const char *path, fovea_error *err)
{
    fv_path parent = fv_path_of("%s", path);
    for (char *slash = parent.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(parent.text, F_OK) != 0 && mkdir(parent.text, 0777) != 0 && errno != EEXIST)
            return fv_fail_file("create", parent.text, err);
        *slash = '/';
    }
    return FOVEA_OK;
}

bool fv_read_line(const char *path, char *line, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool read = fgets(line, (int)size, file);
    fclose(file);
    if (!read)
        return false;
    const char *text = line + strspn(line, " \t");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    memmove(line, text, length);
    line[length] = '\0';
    return length > 0;
}

static fv_path ref_path(const fv_repository *repository)
{
    return fv_path_of("%s/refs/%s", repository->folder.text, repository->revision);
}

bool fv_cached_commit(const fv_repository *repository, char commit[FV_COMMIT_SIZE])
{
    char line[2 * FV_COMMIT_SIZE];
    const char *found = repository->revision;
    if (!fv_is_hex(found, FV_COMMIT_SIZE - 1) && fv_read_line(ref_path(repository).text, line, sizeof line))
        found = line;
    if (!fv_is_hex(found, FV_COMMIT_SIZE - 1))
        return false;
    memcpy(commit, found, FV_COMMIT_SIZE);
    return true;
}

fv_path fv_unique_name(void)
{
    unsigned long long number;
    randombytes_buf(&number, sizeof number);
    return fv_path_of("%016llx", number);
}

/* Files appear by a rename, so that no other process finds one half written. */
static fv_path draft_path(const fv_repository *repository)
{
    return fv_path_of("%s/draft-%s", repository->folder.text, fv_unique_name().text);
}

static fovea_status publish(const fv_path *draft, bool made, const char *path, fovea_error *err)
{
    if (made && rename(draft->text, path) == 0)
        return FOVEA_OK;
    const fovea_status status = fv_fail_file("write", path, err);
    unlink(draft->text);
    return status;
}

fovea_status fv_write_text(const fv_repository *repository, const char *path, const char *text,
                           fovea_error *err)
{
    const fv_path draft = draft_path(repository);
    FV_TRY(fv_make_parents(path, err));
    FILE *file = fopen(draft.text, "we");
    const bool written = file && fputs(text, file) >= 0, closed = file && fclose(file) == 0;
    return publish(&draft, written && closed, path, err);
}

fovea_status fv_remember_commit(const fv_repository *repository, const char *commit, fovea_error *err)
{
    char known[FV_COMMIT_SIZE];
    if (fv_cached_commit(repository, known) && !strcmp(known, commit))
        return FOVEA_OK;
    return fv_write_text(repository, ref_path(repository).text, commit, err);
}

static fv_path absence_path(const fv_repository *repository, const char *commit, const char *file)
{
    return fv_path_of("%s/.no_exist/%s/%s", repository->folder.text, commit, file);
}

bool fv_is_known_absent(const fv_repository *repository, const char *commit, const char *file)
{
    return access(absence_path(repository, commit, file).text, F_OK) == 0;
}

void fv_remember_absent(const fv_repository *repository, const char *commit, const char *file)
{
    fv_write_text(repository, absence_path(repository, commit, file).text, "", NULL);
}

fv_path fv_blob_path(const fv_repository *repository, const char *etag)
{
    return fv_path_of("%s/blobs/%s", repository->folder.text, etag);
}

fv_path fv_snapshot_path(const fv_repository *repository, const char *commit)
{
    return fv_path_of("%s/snapshots/%s", repository->folder.text, commit);
}

fovea_status fv_link_blob(const fv_repository *repository, const char *commit, const char *file,
                          const char *etag, fovea_error *err)
{
    const fv_path path = fv_path_of("%s/%s", fv_snapshot_path(repository, commit).text, file);
    const fv_path draft = draft_path(repository);
    FV_TRY(fv_make_parents(path.text, err));
    const fv_path target = fv_path_of("%s../../blobs/%s", strchr(file, '/') ? "../" : "", etag);
    if (symlink(target.text, draft.text) == 0)
        return publish(&draft, true, path.text, err);

    /* On a file system without symbolic links, the blob itself goes into the snapshot. */
    const bool linkless = errno == EPERM || errno == EOPNOTSUPP;
    const fv_path blob = fv_blob_path(repository, etag);
    return linkless && rename(blob.text, path.text) == 0 ? FOVEA_OK : fv_fail_file("write", path.text, err);
}
