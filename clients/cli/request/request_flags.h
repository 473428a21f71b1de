/* The flags that `embed` and `load` share: what to ask for, and how to read the files. */
#ifndef FV_CLI_RECIPE_H
#define FV_CLI_RECIPE_H

#include <fovea/client.h>
#include <jansson.h>

#include "clients/cli/request/files.h"

/* In the order of fovea_dtype and fovea_item_type. */
#define FV_DTYPES "f32|f16|bf16|int8|fp8|binary"
#define FV_ITEM_TYPES "auto|image|video|raw|frames"

extern const fv_flag fv_request_flags[], fv_media_flags[];

/* A query, but for its files. */
typedef struct fv_recipe {
    fovea_query query;
    fovea_query_item item; /* what each file is; without a type if no flag says */
    bool one_clip;         /* the files together are one item, its frames */
    int64_t split;         /* frames in each of those files */
    size_t timestamp_count;
} fv_recipe;

/* After parsing: what those flags said. Free it even after a failure. */
fovea_status fv_recipe_read(fv_recipe *recipe, fovea_error *err);
void fv_recipe_free(fv_recipe *recipe);

/* Reads all the files as the recipe's payloads; see fv_contents_read. */
fovea_status fv_recipe_load(const fv_recipe *recipe, const fv_files *files, uint64_t limit,
                            fv_contents *contents, fovea_error *err);

/* `items` has room for `count`, or for one if the files are one clip. */
fovea_query fv_recipe_apply(const fv_recipe *recipe, const fovea_file *files, size_t count,
                            fovea_query_item *items);

/* The options that were given and shape the vectors, by their names on the wire. */
json_t *fv_recipe_json(const fv_recipe *recipe);

#endif
