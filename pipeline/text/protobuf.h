/* Reads the fields of a protocol buffer's message, which is all that SentencePiece's files need. */
#ifndef FV_PIPELINE_TEXT_PROTOBUF_H
#define FV_PIPELINE_TEXT_PROTOBUF_H

#include "pipeline/text/buffer.h"

typedef struct fv_proto_field {
    uint64_t number;
    uint64_t value;  /* of an integer, a boolean or an enum */
    fv_string bytes; /* of a string, a nested message or a float */
} fv_proto_field;

/* Takes a field from the front of the message. Returns false at the end, where the message is empty, and at a
 * malformed field, which stays. */
bool fv_take_proto_field(fv_string *message, fv_proto_field *field);

#endif
