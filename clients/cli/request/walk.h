/* Lists the files that a command's paths name: in the order given, and within a folder by name, 2 before 10.
 * Links are followed, but no path leads into a folder twice. */
#ifndef FV_CLI_WALK_H
#define FV_CLI_WALK_H

#include "clients/cli/request/files.h"

typedef struct fv_walk_rules {
    /* No folder is entered twice, even for different paths. Links wait until the end, so that a file first
     * appears under a name of its own. */
    bool once;
    bool skip_clutter;  /* leave out hidden folders, and those of thumbnails, rubbish and snapshots */
    fv_words exclude;   /* shell patterns: for a name, or with a slash, for the end of a path */
    const char *output; /* a folder to leave out, or null */
} fv_walk_rules;

/* A folder that the walk came to. */
typedef struct fv_folder {
    dev_t device;
    ino_t inode;
    bool whole;  /* all its entries were seen */
    bool source; /* a path names it, or a link leads to it */
} fv_folder;

typedef struct fv_listing {
    fv_files files;
    fv_files mounts; /* folders that are on another device than their parent */
    size_t clutter;  /* folders left out as such */
    void *folders;
} fv_listing;

/* A missing path is an error. Trouble further down is listed, as an input that cannot be read. Start from
 * zero, and free the listing even after a failure. */
fovea_status fv_walk(const fv_words *paths, const fv_walk_rules *rules, fv_listing *listing,
                     fovea_error *err);
void fv_listing_free(fv_listing *listing);
/* Null if the walk did not enter it. */
const fv_folder *fv_listing_folder(const fv_listing *listing, const struct stat *info);
/* Fails, naming `paths`, if there are no files. */
fovea_status fv_files_expect_some(const fv_files *files, const fv_words *paths, fovea_error *err);

/* Walks without rules, and expects some. The caller frees `files`, even after a failure. */
fovea_status fv_files_list(const fv_words *paths, fv_files *files, fovea_error *err);

#endif
