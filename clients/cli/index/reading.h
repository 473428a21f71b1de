/* Reads a file for an index: no further than it must, and knowing whose fault a failure is. */
#ifndef FV_CLI_READING_H
#define FV_CLI_READING_H

#include "clients/cli/request/files.h"
#include "clients/cli/store/record.h"

typedef enum fv_fate {
    FV_READ,
    FV_REFUSED,    /* it is damaged or too large */
    FV_OTHER_KIND, /* it is no picture or video, or one in a format that fovea does not read */
    FV_UNUSABLE,   /* as things stand, such as its permissions; its contents may be fine */
    FV_VANISHED,   /* it was deleted after it was listed */
    FV_POSTPONED,  /* by a failure that is not the file's */
} fv_fate;

typedef struct fv_reading {
    fv_fate fate;
    fovea_error error;   /* unless it was read */
    fv_stamp stamp;      /* from before the first byte was read, so that any later edit shows */
    fovea_file contents; /* the caller frees the data */
    uint8_t hash[FV_HASH_BYTES];
} fv_reading;

/* If `media_only`, the first bytes decide whether the rest is read. */
void fv_read_for_index(const fv_input *file, uint64_t limit, bool media_only, fv_reading *reading);

#endif
