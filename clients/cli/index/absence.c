#include "clients/cli/index/absence.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "clients/cli/index/contents.h"

enum { OPEN_FOLDERS = 16 };

static int is_a_file(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    return path[where->base] != '.' && (kind == FTW_F || (kind == FTW_SL && !access(path, F_OK)));
}

/* At any depth. A hidden file does not count, since a desktop may leave one in a bare mount point. */
static bool holds_a_file(const char *folder)
{
    char inside[sizeof(fv_path_buffer) + 2];
    snprintf(inside, sizeof inside, "%s/.", folder); /* it may be a link itself */
    return nftw(inside, is_a_file, OPEN_FOLDERS, FTW_PHYS) > 0;
}

static bool is_absent(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ELOOP;
}

/* ---- Mounts, which the header remembers, because an unmounted disk leaves an ordinary empty folder ---- */

static bool was_a_mount(const fv_survey *survey, const char *folder)
{
    const json_t *mounts = json_object_get(survey->manifest->header, "mounts");
    bool found = false;
    for (size_t i = 0; i < json_array_size(mounts) && !found; i++) {
        char *mount = fv_json_get_path(json_array_get(mounts, i), "path");
        found = mount && !strcmp(mount, folder);
        free(mount);
    }
    return found;
}

static fovea_status note_mounts(const fv_survey *survey, fovea_error *err)
{
    json_t *header = survey->manifest->header;
    for (size_t i = 0; i < survey->listing->mounts.count; i++) {
        fv_path_buffer path;
        if (was_a_mount(survey, fv_path_join(&path, survey->places->cwd, survey->listing->mounts.at[i].path)))
            continue;
        if (!json_is_array(json_object_get(header, "mounts")))
            json_object_set_new(header, "mounts", json_array());
        json_t *mount = json_object();
        if (json_array_append_new(json_object_get(header, "mounts"), mount) ||
            !fv_json_set_path(mount, "path", path.text))
            return fv_fail_memory(err);
        survey->manifest->outdated = true;
    }
    return FOVEA_OK;
}

/* ---- The folder of a record ---- */

/* Neighbouring records mostly share their folder, so the last one's is kept. */
typedef struct surroundings {
    fv_path_buffer folder;
    bool covered;          /* the walk came to it, or to a folder above */
    bool unreadable;       /* the walk could not see all of the nearest such folder */
    bool populated;        /* unless it is covered: it is there, with some file in it */
    fv_path_buffer vacant; /* a source above it that is missing or holds no file, or else empty */
} surroundings;

static void look_around(const fv_survey *survey, surroundings *around)
{
    fv_path_buffer above = around->folder;
    around->covered = around->unreadable = false;
    *around->vacant.text = '\0';
    do {
        struct stat info;
        const bool there = !stat(above.text, &info);
        const fv_folder *walked = there ? fv_listing_folder(survey->listing, &info) : NULL;
        if (walked && !around->covered)
            around->unreadable = !walked->whole;
        around->covered |= walked != NULL;
        const bool source = (walked && walked->source) || was_a_mount(survey, above.text) ||
                            (!there && !lstat(above.text, &info)); /* a link to nowhere */
        if (source && !holds_a_file(above.text))
            around->vacant = above;
    } while (fv_path_climb(above.text));
    around->populated = !around->covered && holds_a_file(around->folder.text);
}

static fv_presence presence_of(const fv_survey *survey, const fv_record *record, surroundings *around)
{
    fv_path_buffer path;
    struct stat info;
    const bool there = !stat(fv_path_join(&path, survey->places->base, record->path), &info);
    if (!there && !is_absent(errno))
        return FV_UNSEEN;
    fv_path_climb(path.text);
    if (strcmp(path.text, around->folder.text) != 0) {
        around->folder = path;
        look_around(survey, around);
    }
    if (around->covered)
        return around->unreadable ? FV_UNSEEN : FV_GONE;
    return there ? FV_UNSEEN : around->populated ? FV_GONE : FV_MISSING;
}

fovea_status fv_absence_judge(const fv_survey *survey, bool regardless, fovea_error *err)
{
    surroundings around = {0};
    for (size_t i = 0; i < survey->manifest->count; i++) {
        fv_record *record = survey->manifest->at[i];
        if (record->dropped || record->presence == FV_LISTED)
            continue;
        record->presence = presence_of(survey, record, &around);
        if (record->presence == FV_GONE && record->kind == FV_EMBEDDED && *around.vacant.text && !regardless)
            return fv_fail(
                err, FOVEA_BAD_REQUEST,
                "%s is missing or empty, but the index has files from it, so nothing was dropped. If "
                "it is a disk, plug it in; if the files are gone for good, give --drop-missing",
                around.vacant.text);
    }
    return FOVEA_OK;
}

/* ---- Dropping ---- */

static void drop_absent(fv_survey *survey, const fv_known_contents *present, bool regardless)
{
    const fv_record *example = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < survey->manifest->count; i++) {
        fv_record *record = survey->manifest->at[i];
        if (record->dropped || (record->presence != FV_GONE && record->presence != FV_MISSING))
            continue;
        const bool has_rows = record->kind == FV_EMBEDDED;
        const bool moved = record->hashed && fv_known_contents_find(present, record->hash);
        if (record->presence == FV_GONE || !has_rows || moved || regardless) {
            fv_manifest_drop(survey->manifest, record);
            survey->counts.dropped += has_rows && !moved;
        } else if (!kept++) {
            example = record;
        }
    }
    if (example)
        fv_log(FV_LOG_WARNING,
               "kept %zu files whose folders are missing, such as %s, in case their disk is unplugged; "
               "--drop-missing drops them",
               kept, example->path);
}

fovea_status fv_absence_drop(fv_survey *survey, bool regardless, fovea_error *err)
{
    FV_TRY(fv_absence_judge(survey, regardless, err));
    FV_TRY(note_mounts(survey, err));
    bool any = false;
    for (size_t i = 0; i < survey->manifest->count && !any; i++)
        any = survey->manifest->at[i]->presence == FV_GONE || survey->manifest->at[i]->presence == FV_MISSING;
    if (!any)
        return FOVEA_OK;
    fv_known_contents present;
    FV_TRY(fv_known_contents_gather(&present, survey->manifest, true, err));
    drop_absent(survey, &present, regardless);
    free(present.at);
    return FOVEA_OK;
}
