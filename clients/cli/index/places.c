#include "clients/cli/index/places.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "clients/cli/index/reading.h"

enum { SAMPLES = 16, LARGEST_SAMPLE = 256 << 20 };

/* Records with relative paths, from all over the index. */
typedef struct sample {
    const fv_record *at[SAMPLES];
    int count;
} sample;

static sample take_sample(const fv_manifest *manifest)
{
    sample taken = {0};
    for (size_t i = 0; i < manifest->count && taken.count < SAMPLES; i++) {
        const fv_record *record = manifest->at[i];
        if (fv_record_has_rows(record) && *record->path != '/') {
            taken.at[taken.count++] = record;
            i += manifest->count / SAMPLES;
        }
    }
    return taken;
}

static bool is_same_file(const fv_record *record, char *path, const struct stat *info)
{
    if (info->st_size != record->stamp.size)
        return false;
    if (info->st_size > LARGEST_SAMPLE)
        return true;
    fv_reading reading;
    fv_read_for_index(&(fv_input){.path = path, .regular = true}, LARGEST_SAMPLE, false, &reading);
    free((void *)reading.contents.data);
    return reading.fate == FV_READ && !memcmp(reading.hash, record->hash, FV_HASH_BYTES);
}

/* Names alone prove nothing, since every camera's card has the same ones. But they are all that a line from
 * release 0.1.0 has, so for such a line they count if `by_name`. */
static bool holds_sample(const char *folder, const sample *taken, bool by_name)
{
    int same = 0, other = 0;
    for (int i = 0; i < taken->count; i++) {
        fv_path_buffer path;
        struct stat info;
        if (stat(fv_path_join(&path, folder, taken->at[i]->path), &info))
            continue;
        ++*((taken->at[i]->hashed ? is_same_file(taken->at[i], path.text, &info) : by_name) ? &same : &other);
    }
    return same && same >= other;
}

static bool has_left(const char *folder, const sample *taken)
{
    fv_path_buffer path;
    for (int i = 0; i < taken->count; i++)
        if (!access(fv_path_join(&path, folder, taken->at[i]->path), F_OK))
            return false;
    return taken->count > 0;
}

static bool find_new_base(const fv_places *places, const sample *taken, const fv_words *paths, char *base)
{
    if (holds_sample(strcpy(base, places->cwd), taken, true)) /* NOLINT: both have PATH_MAX */
        return true;
    for (int i = 0; i < FV_MIN(paths->count, SAMPLES); i++)
        for (bool more = realpath(paths->at[i], base); more; more = fv_path_climb(base))
            if (holds_sample(base, taken, false))
                return true;
    return false;
}

fovea_status fv_places_find_base(fv_places *places, fv_manifest *manifest, const fv_words *paths,
                                 fovea_error *err)
{
    char *directory = fv_json_get_path(manifest->header, "directory");
    if (!directory)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the directory in %s/" FV_MANIFEST_NAME " is damaged",
                       manifest->folder);
    snprintf(places->base, sizeof places->base, "%s", directory);
    free(directory);
    const sample taken = take_sample(manifest);
    char base[PATH_MAX];
    if (!strcmp(places->base, places->cwd) || !has_left(places->base, &taken) ||
        !find_new_base(places, &taken, paths, base))
        return FOVEA_OK;

    fv_log(FV_LOG_WARNING, "the files of %s have moved from %s to %s", manifest->folder, places->base, base);
    memcpy(places->base, base, sizeof base);
    for (size_t i = 0; i < manifest->count; i++)
        manifest->at[i]->embedded_ns = 0; /* these may be other files, however old they are */
    manifest->outdated = true;
    json_object_del(manifest->header, "directory_hex");
    return fv_json_set_path(manifest->header, "directory", base) ? FOVEA_OK : fv_fail_memory(err);
}

char *fv_places_stored_path(const fv_places *places, const char *found)
{
    fv_path_buffer path;
    return strdup(strcmp(places->base, places->cwd) != 0 ? fv_path_join(&path, places->cwd, found) : found);
}

bool fv_places_same_path(const fv_places *places, const char *stored, const char *found)
{
    fv_path_buffer theirs, ours;
    return !strcmp(fv_path_join(&theirs, places->base, stored), fv_path_join(&ours, places->cwd, found));
}
