#include "pipeline/text/buffer.h"

#include <stdlib.h>

void fv_append(fv_byte_buffer *buffer, fv_string more)
{
    if (more.bytes >= buffer->capacity - buffer->bytes) {
        const size_t capacity = 2 * (buffer->bytes + more.bytes) + 256;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->bytes, more.data, more.bytes);
    buffer->bytes += more.bytes;
}

void fv_push_id(fv_ids *ids, int32_t id)
{
    if (ids->skip)
        ids->skip--;
    else if (ids->count++ < ids->room)
        ids->first[ids->count - 1] = id;
}
