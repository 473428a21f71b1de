/* What both ends of the wire protocol agree on. docs/protocol.md is its description. */
#ifndef FV_PROTOCOL_WIRE_H
#define FV_PROTOCOL_WIRE_H

enum {
    FV_WIRE_VERSION = 1,
    FV_WIRE_MAX_HEADER_BYTES = 1 << 20,
    FV_WIRE_MAX_PAYLOADS = 1 << 16,
    FV_WIRE_MAX_STREAM_BYTES = 255,
    FV_WIRE_ALIGNMENT = 64, /* of each array in shared memory */
};

#endif
