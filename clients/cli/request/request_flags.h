/* The flags that `embed` and `load` share: what to ask for, and how to read the files. */
#ifndef FV_CLI_REQUEST_FLAGS_H
#define FV_CLI_REQUEST_FLAGS_H

#include <fovea/client.h>

#include "clients/cli/request/walk.h"

/* Flag groups' `make`: a flag for each field of a request, and of an item, that has help in
 * protocol/fields.c. */
bool fv_make_request_flag(size_t row, void *user, fv_flag *flag);
bool fv_make_item_flag(size_t row, void *user, fv_flag *flag);
/* --text, which gives inputs in place of paths. */
extern const fv_flag fv_text_flags[];

/* What the flags ask for: a query, but for its files. */
typedef struct fv_request_flags {
    fovea_query query;
    fovea_query_item item; /* what each file is; without a type if no flag says */
    bool one_clip;         /* the files together are one item, its frames */
    size_t timestamp_count;
    int64_t split; /* frames in each of those files */
    fv_words texts;
} fv_request_flags;

/* After parsing: what those flags said. Free it even after a failure. */
fovea_status fv_request_flags_read(fv_request_flags *request, fovea_error *err);
void fv_request_flags_free(fv_request_flags *request);

bool fv_request_is_text(const fv_request_flags *request);
/* Lists the texts, or else the paths as fv_files_list does. */
fovea_status fv_request_flags_list(const fv_request_flags *request, const fv_words *paths, fv_files *files,
                                   fovea_error *err);
/* Reads all the files as the request's payloads; see fv_contents_read. */
fovea_status fv_request_flags_load(const fv_request_flags *request, const fv_files *files, uint64_t limit,
                                   fv_contents *contents, fovea_error *err);

/* `items` has room for `count`, or for one if the files are one clip. */
fovea_query fv_request_flags_apply(const fv_request_flags *request, const fovea_file *files, size_t count,
                                   fovea_query_item *items);

#endif
