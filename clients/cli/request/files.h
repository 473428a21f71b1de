/* The inputs of `embed` and `load`. */
#ifndef FV_CLI_FILES_H
#define FV_CLI_FILES_H

#include <fovea/client.h>

#include "config/flags.h"

typedef struct fv_input {
    char *path;       /* for a text, what messages call it */
    uint64_t bytes;   /* when it was listed */
    const char *text; /* if it was given on the command line, and is in no file */
} fv_input;

typedef struct fv_files {
    fv_input *at;
    size_t count, capacity;
} fv_files;

/* Lists `paths` in the order given, and what folders hold by name (2 before 10), following links.
 * Leaves out the folder `exclude`, which may be null. A missing path is an error; trouble further down is
 * listed, for fv_file_read to report. The caller frees `files`, even after a failure. */
fovea_status fv_files_list(const fv_words *paths, const char *exclude, fv_files *files, fovea_error *err);
/* Lists each of `texts`, which must outlive the list, as an input. */
fovea_status fv_files_list_texts(const fv_words *texts, fv_files *files, fovea_error *err);
void fv_files_free(fv_files *files);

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
