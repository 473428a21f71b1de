#include "clients/cli/request/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct walk {
    const fv_walk_rules *rules;
    fv_listing *listing;
    fv_files links; /* that wait until the end */
    struct stat output;
    bool has_output;
    char path[PATH_MAX + NAME_MAX + 3]; /* of the entry in hand */
} walk;

/* ---- What is left out ---- */

static bool is_clutter(const char *name)
{
    static const char *const patterns[] = {".*",          "thumbnails",
                                           "thumbs",      "THMBNL",
                                           "@eaDir",      "@__thumb",
                                           "*.lrdata",    "__MACOSX",
                                           "[#@]recycle", "$RECYCLE.BIN",
                                           "#snapshot",   "@Recently-Snapshot",
                                           "lost+found",  "System Volume Information"};
    for (size_t i = 0; i < FV_COUNT(patterns); i++)
        if (!fnmatch(patterns[i], name, FNM_CASEFOLD))
            return true;
    return false;
}

static const char *name_in(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool matches(const char *pattern, const char *path)
{
    const char *slash = strchr(pattern, '/');
    if (!slash)
        return !fnmatch(pattern, name_in(path), 0);
    if (!strncmp(pattern, "./", 2))
        pattern += 2;
    const int flags = slash[1] ? 0 : FNM_PATHNAME; /* "raw/" is still a name */
    while (fnmatch(pattern, path, flags)) {
        if (!(path = strchr(path, '/')))
            return false;
        path++;
    }
    return true;
}

/* A folder is tried with a final slash too, which lets a pattern ask for folders alone. */
static bool is_excluded(walk *self, bool folder)
{
    const fv_words *patterns = &self->rules->exclude;
    char *end = patterns->count ? strchr(self->path, '\0') : NULL;
    bool found = false;
    for (int i = 0; i < patterns->count && !found; i++) {
        found = matches(patterns->at[i], self->path);
        if (!found && folder && strchr(patterns->at[i], '/')) {
            memcpy(end, "/", 2);
            found = matches(patterns->at[i], self->path);
            *end = '\0';
        }
    }
    return found;
}

/* ---- Folders ---- */

static int by_inode(const void *first, const void *second)
{
    const fv_folder *a = first, *b = second;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                : (a->device > b->device) - (a->device < b->device);
}

const fv_folder *fv_listing_folder(const fv_listing *listing, const struct stat *info)
{
    fv_folder **found =
        tfind(&(fv_folder){.device = info->st_dev, .inode = info->st_ino}, &listing->folders, by_inode);
    return found ? *found : NULL;
}

static void forget_folders(fv_listing *listing)
{
    tdestroy(listing->folders, free);
    listing->folders = NULL;
}

static fovea_status add(walk *self, const struct stat *info, int error, fovea_error *err)
{
    const bool regular = S_ISREG(info->st_mode);
    const fv_input input = {.bytes = regular ? (uint64_t)info->st_size : 0,
                            .stamp = fv_stamp_of(info),
                            .device = info->st_dev,
                            .regular = regular,
                            .error = error};
    return fv_files_add(&self->listing->files, self->path, input, err);
}

static fovea_status visit(walk *self, const struct stat *info, bool source, fovea_error *err);

static int is_no_dot(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* NOLINTBEGIN(misc-no-recursion): it goes as deep as a path can be long */

static fovea_status follow_link(walk *self, fovea_error *err)
{
    struct stat info;
    if (!stat(self->path, &info))
        return visit(self, &info, true, err);
    const int error = errno;
    return lstat(self->path, &info) || is_excluded(self, false) ? FOVEA_OK : add(self, &info, error, err);
}

static fovea_status visit_entry(walk *self, const struct stat *info, dev_t parent_device, fovea_error *err)
{
    struct stat target = *info;
    const bool link = S_ISLNK(info->st_mode), broken = link && stat(self->path, &target);
    if (S_ISDIR(target.st_mode) && self->rules->skip_clutter && is_clutter(name_in(self->path))) {
        self->listing->clutter++;
        return FOVEA_OK;
    }
    if (link)
        return self->rules->once && !broken ? fv_files_add(&self->links, self->path, (fv_input){0}, err)
                                            : follow_link(self, err);
    if (S_ISDIR(info->st_mode) && info->st_dev != parent_device)
        FV_TRY(fv_files_add(&self->listing->mounts, self->path, (fv_input){0}, err));
    return visit(self, info, false, err);
}

static fovea_status enter(walk *self, const struct stat *own, fv_folder *folder, fovea_error *err)
{
    struct dirent **entries = NULL;
    const int handle = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int count = handle < 0 ? -1 : scandirat(handle, ".", &entries, is_no_dot, versionsort);
    int error = count < 0 ? errno : 0;

    char *end = strchr(self->path, '\0'), *name = end + (end[-1] != '/');
    fovea_status status = FOVEA_OK;
    for (int i = 0; i < count; i++) {
        struct stat info;
        if (fstatat(handle, entries[i]->d_name, &info, AT_SYMLINK_NOFOLLOW)) {
            error = errno == ENOENT ? error : errno;
        } else if (status == FOVEA_OK) {
            name[-1] = '/';
            stpcpy(name, entries[i]->d_name);
            status = visit_entry(self, &info, own->st_dev, err);
        }
        free(entries[i]);
    }
    *end = '\0';
    free(entries);
    if (handle >= 0)
        close(handle);
    folder->whole = !error;
    return status == FOVEA_OK && error ? add(self, own, error, err) : status;
}

static fovea_status visit(walk *self, const struct stat *info, bool source, fovea_error *err)
{
    if (is_excluded(self, S_ISDIR(info->st_mode)))
        return FOVEA_OK;
    if (!S_ISDIR(info->st_mode))
        return add(self, info, 0, err);
    if (self->has_output && info->st_dev == self->output.st_dev && info->st_ino == self->output.st_ino)
        return FOVEA_OK;
    if (fv_listing_folder(self->listing, info))
        return FOVEA_OK;
    fv_folder *folder = malloc(sizeof *folder);
    if (folder)
        *folder = (fv_folder){info->st_dev, info->st_ino, .source = source};
    if (!folder || !tsearch(folder, &self->listing->folders, by_inode)) {
        free(folder);
        return fv_fail_memory(err);
    }
    return enter(self, info, folder, err);
}

/* NOLINTEND(misc-no-recursion) */

/* ---- The whole walk ---- */

static fovea_status walk_paths(walk *self, const fv_words *paths, fovea_error *err)
{
    if (!paths->count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "name at least one file or folder");
    for (int i = 0; i < paths->count; i++) {
        struct stat info;
        if (stat(paths->at[i], &info))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s: %s", paths->at[i], strerror(errno));
        if (!self->rules->once)
            forget_folders(self->listing);
        stpcpy(self->path, paths->at[i]); /* stat refuses one that is too long */
        FV_TRY(visit(self, &info, true, err));
    }
    for (size_t i = 0; i < self->links.count; i++) {
        stpcpy(self->path, self->links.at[i].path);
        FV_TRY(follow_link(self, err));
    }
    return FOVEA_OK;
}

fovea_status fv_walk(const fv_words *paths, const fv_walk_rules *rules, fv_listing *listing, fovea_error *err)
{
    walk self = {.rules = rules, .listing = listing};
    self.has_output = rules->output && !stat(rules->output, &self.output);
    const fovea_status status = walk_paths(&self, paths, err);
    fv_files_free(&self.links);
    return status;
}

void fv_listing_free(fv_listing *listing)
{
    fv_files_free(&listing->files);
    fv_files_free(&listing->mounts);
    forget_folders(listing);
}

fovea_status fv_files_expect_some(const fv_files *files, const fv_words *paths, fovea_error *err)
{
    return files->count ? FOVEA_OK
                        : fv_fail(err, FOVEA_BAD_REQUEST, "found no files in %s%s", paths->at[0],
                                  paths->count > 1 ? " or the other folders" : "");
}

fovea_status fv_files_list(const fv_words *paths, fv_files *files, fovea_error *err)
{
    fv_listing listing = {0};
    const fovea_status status = fv_walk(paths, &(fv_walk_rules){0}, &listing, err);
    *files = listing.files;
    listing.files = (fv_files){0};
    fv_listing_free(&listing);
    return status == FOVEA_OK ? fv_files_expect_some(files, paths, err) : status;
}
