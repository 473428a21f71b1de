/* A file of rows. It never changes once it has its name. */
#ifndef FV_CLI_SHARD_H
#define FV_CLI_SHARD_H

#include "clients/cli/output/npy.h"
#include "clients/cli/store/record.h"

enum { FV_SHARD_NAME_SIZE = 40 };

const char *fv_shard_name(int number, char name[FV_SHARD_NAME_SIZE]);

/* ---- Reading ---- */

typedef struct fv_shard {
    int number;
    int file; /* negative if it is missing */
    fv_stamp stamp;
    bool has_header, intact; /* intact: it has a header, and exactly the rows that that announces */
    fv_npy_matrix matrix;    /* without a header, it has the offset alone */
} fv_shard;

/* A shard that is missing or damaged opens too. It fails only where the file may well be sound. */
fovea_status fv_shard_open(fv_shard *shard, const char *folder, int number, const char *dtype,
                           fovea_error *err);
void fv_shard_close(fv_shard *shard);

/* Reads the record's rows into *rows, which the caller frees, and checks them if it has a CRC. Fails with
 * FOVEA_BAD_MEDIA if they are damaged. */
fovea_status fv_shard_read(const fv_shard *shard, const fv_record *record, uint32_t header_crc, void **rows,
                           fovea_error *err);
/* It covers the record's hash too, so that rows can never pass for those of other contents. */
uint32_t fv_record_crc(const fv_record *record, uint32_t header_crc, const void *rows);
/* For a record with a CRC and no hash. */
void fv_record_add_hash(fv_record *record, const uint8_t hash[FV_HASH_BYTES]);

/* ---- Writing ---- */

/* Fill in the first three members. */
typedef struct fv_new_shard {
    const char *folder, *dtype;
    int number;
    fv_npy *npy; /* null until it has rows */
    int64_t shape[2], bytes;
} fv_new_shard;

/* Appends the rows that `record` describes by their count, columns and bytes, and makes it point to them. */
fovea_status fv_new_shard_add(fv_new_shard *shard, fv_record *record, const void *rows, fovea_error *err);
/* If it has rows: gives it its name, and moves on to the next number. */
fovea_status fv_new_shard_finish(fv_new_shard *shard, fovea_error *err);

#endif
