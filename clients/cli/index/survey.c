#include "clients/cli/index/survey.h"

#include <errno.h>
#include <stdlib.h>

/* A file is known by its inode, so that links and spellings make no difference. */
typedef struct slot {
    int64_t inode;
    size_t file; /* its place in the listing */
} slot;

typedef struct pairing {
    fv_survey *survey;
    const fv_input *files;
    slot *slots; /* sorted; only the first name of each file has one */
    size_t slot_count;
    fv_task *pairs; /* for each input of the listing; without a file for one that is left out */
} pairing;

static int by_inode(const void *first, const void *second)
{
    const slot *a = first, *b = second;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                : (a->file > b->file) - (a->file < b->file);
}

/* A pipe, a device or a link to nowhere. */
static bool is_no_file(const fv_input *input)
{
    const int error = input->error;
    return !input->regular && (!error || error == ENOENT || error == ENOTDIR || error == ELOOP);
}

static bool repeats_a_slot(const pairing *self, const fv_input *file)
{
    for (size_t i = self->slot_count; i-- && self->slots[i].inode == file->stamp.inode;) {
        const fv_input *first = &self->files[self->slots[i].file];
        if (first->device == file->device && fv_stamps_equal(&first->stamp, &file->stamp))
            return true;
    }
    return false;
}

static void index_files(pairing *self)
{
    const size_t count = self->survey->listing->files.count;
    for (size_t i = 0; i < count; i++)
        self->slots[i] = (slot){self->files[i].stamp.inode, i};
    qsort(self->slots, count, sizeof *self->slots, by_inode);
    for (size_t i = 0; i < count; i++) {
        const fv_input *file = &self->files[self->slots[i].file];
        if (self->survey->follow && is_no_file(file)) {
            self->survey->counts.not_media++;
        } else if (!repeats_a_slot(self, file)) {
            self->pairs[self->slots[i].file].file = file;
            self->slots[self->slot_count++] = self->slots[i];
        }
    }
}

/* The pair of the listed file with this inode. It is on `device`, or if that is null, has the same stamp. */
static fv_task *find(const pairing *self, const fv_stamp *stamp, const dev_t *device)
{
    size_t low = 0;
    for (size_t high = self->slot_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (self->slots[middle].inode < stamp->inode)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < self->slot_count && self->slots[low].inode == stamp->inode; low++) {
        fv_task *pair = &self->pairs[self->slots[low].file];
        if (device ? pair->file->device == *device : fv_stamps_equal(&pair->file->stamp, stamp))
            return pair;
    }
    return NULL;
}

static bool is_current(const fv_record *record, const fv_input *file)
{
    return record->stamped && fv_stamps_equal(&record->stamp, &file->stamp);
}

static bool has_its_name(const pairing *self, const fv_record *record, const fv_input *file)
{
    return fv_places_same_path(self->survey->places, record->path, file->path);
}

static int merit(const pairing *self, const fv_record *record, const fv_input *file)
{
    return 4 * is_current(record, file) + 2 * (record->kind == FV_EMBEDDED) +
           has_its_name(self, record, file);
}

static void offer(const pairing *self, fv_task *pair, fv_record *record)
{
    fv_record *loser = pair->earlier;
    if (loser && merit(self, loser, pair->file) >= merit(self, record, pair->file))
        loser = record;
    else
        pair->earlier = record;
    record->presence = FV_LISTED;
    if (loser)
        fv_manifest_drop(self->survey->manifest, loser);
}

/* Asks the kernel only if the file has changed, or goes by another name now. */
static void pair_by_path(const pairing *self, fv_record *record)
{
    fv_task *pair = record->stamped ? find(self, &record->stamp, NULL) : NULL;
    if (!pair || !has_its_name(self, record, pair->file)) {
        fv_path_buffer path;
        struct stat info;
        fv_path_join(&path, self->survey->places->base, record->path);
        if (stat(path.text, &info) && lstat(path.text, &info))
            return;
        const fv_stamp stamp = fv_stamp_of(&info);
        pair = find(self, &stamp, &info.st_dev);
        if (!pair && S_ISDIR(info.st_mode) && record->kind != FV_EMBEDDED &&
            fv_listing_folder(self->survey->listing, &info))
            fv_manifest_drop(self->survey->manifest, record); /* a folder that can be listed again */
    }
    if (pair)
        offer(self, pair, record);
}

/* The files in a folder that was renamed keep their stamps, and need not be read. */
static void pair_by_stamp(const pairing *self, fv_record *record)
{
    fv_task *pair = fv_stamp_is_coarse(&record->stamp) ? NULL : find(self, &record->stamp, NULL);
    if (pair && !pair->earlier)
        offer(self, pair, record);
}

static fovea_status take_name(const pairing *self, const fv_task *pair, fovea_error *err)
{
    char *path = fv_places_stored_path(self->survey->places, pair->file->path);
    if (!path)
        return fv_fail_memory(err);
    free(pair->earlier->path);
    pair->earlier->path = path;
    self->survey->manifest->outdated = true;
    return FOVEA_OK;
}

/* Keeps the pairs that are tasks, in the same array. */
static fovea_status sort_out(const pairing *self, fovea_error *err)
{
    fv_survey *survey = self->survey;
    for (size_t i = 0; i < survey->listing->files.count; i++) {
        const fv_task pair = self->pairs[i];
        if (!pair.file)
            continue;
        const bool renamed = pair.earlier && !has_its_name(self, pair.earlier, pair.file);
        if (renamed)
            pair.earlier->embedded_ns = 0; /* a link may have been pointed at an old file */
        if (renamed && survey->follow)
            FV_TRY(take_name(self, &pair, err));
        if (!pair.earlier || !is_current(pair.earlier, pair.file) || survey->verify)
            self->pairs[survey->task_count++] = pair;
        else if (pair.earlier->kind == FV_EMBEDDED)
            ++*(renamed ? &survey->counts.reused : &survey->counts.unchanged);
        else
            ++*(pair.earlier->kind == FV_SKIPPED ? &survey->counts.skipped : &survey->counts.not_media);
    }
    return FOVEA_OK;
}

static void pair_records(const pairing *self)
{
    fv_manifest *manifest = self->survey->manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        fv_record *record = manifest->at[i];
        if (self->survey->retry_skipped && record->kind != FV_EMBEDDED)
            fv_manifest_drop(manifest, record);
        if (!record->dropped)
            pair_by_path(self, record);
    }
    for (size_t i = 0; self->survey->follow && i < manifest->count; i++) {
        fv_record *record = manifest->at[i];
        if (!record->dropped && record->stamped && record->presence != FV_LISTED)
            pair_by_stamp(self, record);
    }
}

fovea_status fv_survey_run(fv_survey *survey, fovea_error *err)
{
    const fv_files *files = &survey->listing->files;
    survey->tasks = calloc(files->count + 1, sizeof *survey->tasks);
    pairing self = {survey, files->at, calloc(files->count + 1, sizeof *self.slots), .pairs = survey->tasks};
    const bool allocated = self.slots && self.pairs;
    if (allocated) {
        index_files(&self);
        pair_records(&self);
    }
    free(self.slots);
    return allocated ? sort_out(&self, err) : fv_fail_memory(err);
}
