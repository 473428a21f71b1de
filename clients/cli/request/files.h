/* The inputs of a command, and their contents. */
#ifndef FV_CLI_FILES_H
#define FV_CLI_FILES_H

#include <fovea/client.h>

#include "clients/cli/request/stamp.h"
#include "config/flags.h"

typedef struct fv_input {
    char *path;       /* for a text, what messages call it */
    const char *text; /* if it was given on the command line, and is in no file */

    /* As it was listed. */
    uint64_t bytes;
    fv_stamp stamp;
    dev_t device;
    bool regular;
    int error; /* errno, for a folder that could not be listed or a link that could not be followed */
} fv_input;

typedef struct fv_files {
    fv_input *at;
    size_t count;
} fv_files;

/* Adds `input`, with a copy of `path`. */
fovea_status fv_files_add(fv_files *files, const char *path, fv_input input, fovea_error *err);
/* Lists each of `texts`, which must outlive the list, as an input. */
fovea_status fv_files_list_texts(const fv_words *texts, fv_files *files, fovea_error *err);
void fv_files_free(fv_files *files);

/* Reads from `offset` until it has `bytes`, or the file ends. Returns how many it has, or -1. */
ssize_t fv_read_at(int file, void *data, size_t bytes, off_t offset);
/* Reads a regular file of at most `limit` bytes. The caller frees contents->data. */
fovea_status fv_file_read(const char *path, uint64_t limit, fovea_file *contents, fovea_error *err);

typedef struct fv_contents {
    fovea_file *at;
    size_t count, pieces;
} fv_contents;

/* Reads all the files, `limit` bytes at most, and cuts each into equal `pieces`. The caller frees `contents`,
 * even after a failure. */
fovea_status fv_contents_read(const fv_files *files, int64_t pieces, uint64_t limit, fv_contents *contents,
                              fovea_error *err);
void fv_contents_free(fv_contents *contents);

bool fv_is_folder(const char *path);

#endif
