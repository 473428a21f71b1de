/* Typed access to an object in one of a checkpoint's JSON files.
 *
 * Errors stick: the first is kept in `err`, whose status the caller clears beforehand and tests when it
 * suits, and a getter that fails returns its fallback. As in transformers, null counts as absent. */
#ifndef FV_PIPELINE_CHECKPOINT_SECTION_H
#define FV_PIPELINE_CHECKPOINT_SECTION_H

#include <jansson.h>

#include "base/error.h"

typedef struct fv_section {
    json_t *object;   /* borrowed; null reads as empty */
    const char *file; /* this and `path` serve only in messages */
    char path[64];    /* "vision_config." */
    fovea_error *err;
} fv_section;

bool fv_file_exists(const char *folder, const char *file);

/* The file's top-level object, which the caller releases with json_decref(section.object). */
fv_section fv_section_load(const char *folder, const char *file, fovea_error *err);
fv_section fv_section_child(const fv_section *s, const char *key);

/* Null if absent. */
json_t *fv_section_get(const fv_section *s, const char *key);

bool fv_section_bool(const fv_section *s, const char *key, bool fallback);
int fv_section_int(const fv_section *s, const char *key, int fallback, int low, int high);
int64_t fv_section_int64(const fv_section *s, const char *key, int64_t fallback, int64_t low, int64_t high);
double fv_section_positive(const fv_section *s, const char *key, double fallback);
const char *fv_section_string(const fv_section *s, const char *key, const char *fallback);

/* The side of a square: one integer, or a list that repeats it. */
int fv_section_side(const fv_section *s, const char *key, int fallback, int high);
/* Reads a list of at most `room` integers, and returns its length. On entry, `values` holds the default list,
 * which has `count` entries. */
int fv_section_list(const fv_section *s, const char *key, int *values, int count, int room, int low,
                    int high);
/* One number for all three channels, or a list of three. Leaves `values` alone if absent. */
void fv_section_channels(const fv_section *s, const char *key, float values[3]);

/* Rejects a boolean setting if it is true. */
void fv_section_forbid(const fv_section *s, const char *key);

/* Fails with: FILE: KEY is VALUE; expected `format`. */
void fv_section_reject(const fv_section *s, const char *key, fovea_status status, const char *format, ...)
    FV_PRINTF(4, 5);

#endif
