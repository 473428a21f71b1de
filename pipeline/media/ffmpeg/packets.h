/* An index's record of a packet. It points into the file wherever it can, so that an open video holds little
 * memory besides the file's. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_PACKETS_H
#define FV_PIPELINE_MEDIA_FFMPEG_PACKETS_H

#include <libavcodec/avcodec.h>

#include "base/error.h"

/* In place of a frame's index. */
enum {
    FV_NOT_SHOWN = -1, /* other frames may depend on it */
    FV_ORPHAN = -2,    /* it depends on frames from before the file's start */
};

/* A run of a packet's bytes, which begins `gap` bytes after the one before it. */
typedef struct fv_piece {
    uint32_t gap, bytes;
} fv_piece;

typedef struct fv_packet {
    const uint8_t *data; /* in the file, or in `kept` */
    fv_piece *pieces;    /* if the container's own headers interrupt the bytes */
    AVPacket *kept;      /* if the demuxer changed the bytes, or attached new parameters */
    int bytes;
    int frame;
    bool key;
    bool second_field; /* of the frame that the packet before it begins */
    bool damaged;      /* the container says that data was lost in it, or just before it */
} fv_packet;

/* Finds a file's packets, one after another. It begins with the file set and the rest zero. */
typedef struct fv_packet_finder {
    const uint8_t *file;
    size_t file_bytes;
    size_t cursor;     /* the end of the last packet that was found */
    size_t searched;   /* bytes looked through in vain */
    size_t held_bytes; /* by all the packets together */
    fv_piece *pieces;
    unsigned capacity; /* in bytes */
} fv_packet_finder;

/* Sets the first four members of `stored`. The demuxer has read no further than `read_to`. */
fovea_status fv_packet_store(fv_packet_finder *finder, const AVPacket *packet, size_t read_to,
                             fv_packet *stored, fovea_error *err);
void fv_packet_finder_release(fv_packet_finder *finder);

/* Replaces `to` by a copy with the padding that decoders need. Returns one of FFmpeg's codes. */
int fv_packet_load(const fv_packet *from, AVPacket *to);
void fv_packet_release(fv_packet *packet);

#endif
