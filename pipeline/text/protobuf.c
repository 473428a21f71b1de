#include "pipeline/text/protobuf.h"

enum { VARINT = 0, FIXED_64 = 1, LENGTH_DELIMITED = 2, FIXED_32 = 5 };

static bool take_varint(fv_string *s, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && s->bytes; shift += 7) {
        const uint8_t byte = (uint8_t)s->data[0];
        *s = fv_string_from(*s, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool fv_take_proto_field(fv_string *message, fv_proto_field *field)
{
    fv_string rest = *message;
    uint64_t key, value = 0;
    if (!take_varint(&rest, &key))
        return false;
    const uint64_t type = key & 7;
    if (type != FIXED_64 && type != FIXED_32 &&
        ((type != VARINT && type != LENGTH_DELIMITED) || !take_varint(&rest, &value)))
        return false;
    const uint64_t bytes = type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : type == VARINT ? 0 : value;
    if (bytes > rest.bytes)
        return false;
    *field = (fv_proto_field){key >> 3, type == VARINT ? value : 0, {rest.data, bytes}};
    *message = fv_string_from(rest, bytes);
    return true;
}
