/* The first line of a manifest, which says what kind of vectors the index holds. */
#ifndef FV_CLI_HEADER_H
#define FV_CLI_HEADER_H

#include <jansson.h>

#include "clients/cli/request/request_flags.h"

#define FV_MANIFEST_NAME "manifest.jsonl"

/* What a model says of itself. */
typedef struct fv_origin {
    const char *model, *fingerprint, *numerics;
    const char *text_fingerprint, *classifier_fingerprint; /* null unless that part makes the vectors */
} fv_origin;

/* Null if memory ran out. */
json_t *fv_header_make(const fv_request_flags *request, const fv_origin *origin, const char *directory);

/* Fails with FOVEA_BAD_MEDIA if the line is damaged, and otherwise if it is not for this release. */
fovea_status fv_header_parse(const char *line, size_t length, const char *folder, json_t **header,
                             fovea_error *err);

/* Fails with FOVEA_MISMATCH unless vectors of both kinds belong in one index. */
fovea_status fv_header_compare(const json_t *stored, const json_t *wanted, const char *folder,
                               fovea_error *err);
/* A checksum of the kind. Those of rows start from it, so that rows can vouch for a header. */
uint32_t fv_header_crc(const json_t *header);

/* Asks for vectors with the header's fingerprint. The strings are the header's. */
fovea_status fv_header_request(const json_t *header, fv_request_flags *request, fovea_error *err);

/* Empty if it is missing. */
const char *fv_header_text(const json_t *header, const char *name);

#endif
