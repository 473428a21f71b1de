/* The NAL units of a packet of H.264 or HEVC: what they hold, and a copy of them with start codes. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_NAL_UNITS_H
#define FV_PIPELINE_MEDIA_FFMPEG_NAL_UNITS_H

#include "base/common.h"

/* What was found in a packet. */
enum {
    FV_NAL_UNUSUAL = 1 << 0,   /* damage, film grain, layers, or anything else on which decoders may differ */
    FV_NAL_NEEDED = 1 << 1,    /* a reference picture or a parameter set */
    FV_NAL_SEQUENCE = 1 << 2,  /* a sequence parameter set */
    FV_NAL_START = 1 << 3,     /* a picture at which the standard lets decoding start */
    FV_NAL_LOOKS_BACK = 1 << 4 /* an HEVC picture that follows such a start, but refers to what preceded it */
};

typedef struct fv_nal_syntax {
    bool hevc;
    int length_bytes; /* before each unit; 0 if the units have start codes instead */
} fv_nal_syntax;

/* The room that fv_copy_nal_units needs. A length of one byte and a unit of one become four. */
static inline size_t fv_nal_copy_bytes(size_t packet_bytes)
{
    return 2 * packet_bytes;
}

/* Appends the packet's slices and parameter sets at *out, which it advances, and returns what it found. */
unsigned fv_copy_nal_units(fv_nal_syntax syntax, const uint8_t *packet, size_t bytes, uint8_t **out);

#endif
