/* Goes through a video's coded pictures, and gathers what the container and their headers say of them. It
 * begins at the first keyframe, since nothing before that can be decoded. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_SCANNER_H
#define FV_PIPELINE_MEDIA_FFMPEG_SCANNER_H

#include "pipeline/media/ffmpeg/codecs.h"
#include "pipeline/media/ffmpeg/demuxer.h"

typedef struct fv_coded_picture {
    const AVPacket *packet; /* valid until the next is scanned; null after the last */
    double time, duration;  /* in seconds; NaN and 0 where the container gives none */
    int order_count;        /* with FV_ORDER_BY_COUNT */
    bool key;
    bool closed;        /* frames that follow this keyframe but are shown before it need nothing earlier */
    bool bidirectional; /* it is, or holds, a B-frame */
    bool hidden;        /* an edit list cuts it, or it is fit only as a reference */
    bool second_field, damaged;
} fv_coded_picture;

/* Cuts the demuxer's packets into pictures, where the container does not. Offsets count the bytes of those
 * packets. */
typedef struct fv_framer {
    AVPacket *picture; /* borrows the parser's buffer */
    int taken;         /* bytes of the demuxer's packet that the parser has had */
    int64_t read, framed;
    int64_t damage_begin, damage_end;
    bool ended;
} fv_framer;

typedef struct fv_scanner {
    fv_demuxer *demuxer;
    const fv_codec_traits *codec;
    AVCodecParameters *parameters; /* gets the size and the format that the stream's own headers give */
    AVCodecParserContext *parser;  /* null if the codec has none */
    AVCodecContext *parsed;
    fv_framer framer;

    int count;    /* of the pictures so far */
    int recovery; /* how many of the first are incomplete */
    size_t packet_bytes;
    int64_t stamp;    /* the latest, with its wraps undone */
    int first_field;  /* the structure of the last picture, if that awaits its second field */
    bool dropped;     /* an unreadable picture has been left out since the last one */
    bool after_key;   /* the last picture was a keyframe */
    bool sized;       /* by the stream's headers */
    bool reordered;   /* a timestamp has gone backwards */
    bool layered;     /* an HEVC stream has several temporal layers */
    bool sets_change; /* parameter sets have come since the first keyframe */
    uint8_t *sets;    /* the last ones before that, unless they have become the parameters' extradata */
    int sets_bytes;
} fv_scanner;

/* Close the scanner even if this fails. */
fovea_status fv_scanner_open(fv_scanner *s, fv_demuxer *demuxer, const fv_codec_traits *codec,
                             AVCodecParameters *parameters, fovea_error *err);
/* Accepts a zeroed scanner. */
void fv_scanner_close(fv_scanner *s);

fovea_status fv_scan(fv_scanner *s, fv_coded_picture *picture, fovea_error *err);

/* The frame rate that the container or the stream declares, or 0. */
double fv_scanner_rate(const fv_scanner *s);

#endif
