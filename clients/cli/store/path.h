/* Paths, as an index keeps them. */
#ifndef FV_CLI_PATH_H
#define FV_CLI_PATH_H

#include <limits.h>

#include <jansson.h>

#include "base/common.h"

/* What is too long for this is cut, and is then still too long for the kernel. */
typedef struct fv_path_buffer {
    char text[2 * PATH_MAX];
} fv_path_buffer;

/* Makes `path` absolute, without "." and doubled slashes. `base` is absolute and has no links in it, so a
 * ".." at the start of `path` can be resolved too. Returns joined->text. */
char *fv_path_join(fv_path_buffer *joined, const char *base, const char *path);
/* Cuts the last name off an absolute path. False if none is left, or the name is "..". */
bool fv_path_climb(char *path);

/* JSON holds only Unicode, so a path in another encoding gets its exact bytes too, under NAME_hex. */
bool fv_json_set_path(json_t *object, const char *name, const char *path);
/* From malloc; null if it is missing. */
char *fv_json_get_path(const json_t *object, const char *name);

#endif
