/* The bytes and the ids that pass between a tokenizer's steps. */
#ifndef FV_PIPELINE_TEXT_BUFFER_H
#define FV_PIPELINE_TEXT_BUFFER_H

#include <string.h>

#include "base/common.h"

/* Borrowed bytes. They may hold NUL, and need not end in one. */
typedef struct fv_string {
    const char *data;
    size_t bytes;
} fv_string;

static inline fv_string fv_string_of(const char *text)
{
    return (fv_string){text, strlen(text)};
}

static inline fv_string fv_string_from(fv_string s, size_t offset)
{
    return (fv_string){s.data + offset, s.bytes - offset};
}

static inline bool fv_starts_with(fv_string s, const char *prefix)
{
    return s.bytes >= strlen(prefix) && memcmp(s.data, prefix, strlen(prefix)) == 0;
}

/* Bytes that grow. It starts zeroed, and its owner frees `data`. */
typedef struct fv_byte_buffer {
    char *data;
    size_t bytes, capacity;
    bool failed; /* memory ran out, and something was not appended */
} fv_byte_buffer;

void fv_append(fv_byte_buffer *buffer, fv_string more);

static inline fv_string fv_contents(const fv_byte_buffer *buffer)
{
    return (fv_string){buffer->data ? buffer->data : "", buffer->bytes};
}

/* Keeps the first `room` of a text's ids, and counts them all. */
typedef struct fv_ids {
    int32_t *first;
    size_t room, count;
    size_t skip; /* this many are dropped before any counts */
    bool failed; /* memory ran out */
} fv_ids;

void fv_push_id(fv_ids *ids, int32_t id);

#endif
