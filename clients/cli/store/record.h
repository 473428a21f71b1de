/* What an index knows of one file, and its line in the manifest, as docs/index-format.md specifies it. Every
 * later release must read these lines, so add fields and change none. */
#ifndef FV_CLI_RECORD_H
#define FV_CLI_RECORD_H

#include <limits.h>
#include <stdio.h>

#include <fovea/client.h>
#include <jansson.h>

#include "clients/cli/request/stamp.h"

#define FV_SHARD_NAME "shard-%05d.npy"
enum { FV_HASH_BYTES = 16, FV_MAX_SHARDS = 1 << 30 };

typedef enum fv_record_kind { FV_EMBEDDED, FV_SKIPPED, FV_NOT_MEDIA } fv_record_kind;

/* What this run found at a record's path. */
typedef enum fv_presence {
    FV_UNSEEN,  /* the run does not cover it, or could not look */
    FV_LISTED,  /* a file of this run */
    FV_GONE,    /* nothing, or a file that is now left out */
    FV_MISSING, /* not even its folder, which the run does not cover: that may be an unplugged disk */
} fv_presence;

typedef struct fv_record {
    char *path;
    char *details; /* the line's other members, as JSON without braces: a shape and so on, or an error */
    fv_record_kind kind;

    /* The file when it was read. Release 0.1.0 kept none of this. A failure without a stamp is tried again.
     */
    bool stamped, hashed;
    fv_stamp stamp;
    uint8_t hash[FV_HASH_BYTES];
    int64_t embedded_ns; /* without a stamp: the rows are those of any file that is older than this */

    /* Its rows. */
    int shard, row, rows;
    bool has_crc;
    uint32_t crc;

    /* These are not in the line. */
    int64_t columns, offset, bytes; /* of the rows, within the shard */
    bool lost;                      /* the rows are damaged */
    bool dropped;                   /* the next manifest leaves it out */
    fv_presence presence;
} fv_record;

/* Fails with FOVEA_BAD_MEDIA if the line is damaged. It may end with its newline, and a zero follows it. */
fovea_status fv_record_parse(fv_record *record, const char *line, size_t length, fovea_error *err);
bool fv_record_write(const fv_record *record, FILE *out);
/* Frees what it points to. */
void fv_record_clear(fv_record *record);

/* Values for `details`, from malloc. */
char *fv_details_of_array(const fovea_array *array);
char *fv_details_of_error(const fovea_error *error);
/* The details as an object, or null. */
json_t *fv_record_details(const fv_record *record);

#endif
