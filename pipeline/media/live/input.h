/* One connection to a live source, from which its video's packets are read. */
#ifndef FV_PIPELINE_MEDIA_LIVE_INPUT_H
#define FV_PIPELINE_MEDIA_LIVE_INPUT_H

#include <libavformat/avformat.h>

#include "pipeline/media/live.h"

typedef enum fv_input_kind {
    FV_INPUT_NETWORK,
    FV_INPUT_DEVICE,
    FV_INPUT_FIFO, /* has a name, so another writer may follow the one that leaves */
    FV_INPUT_PIPE,
    FV_INPUT_FILE,
} fv_input_kind;

typedef struct fv_live_input {
    const fv_live_options *options;
    fv_input_kind kind;
    AVFormatContext *format;
    AVStream *stream; /* the video, once a packet has been read */
    double position;  /* of that packet, as in fv_live_frame */

    int fd; /* a file or a pipe is read through `io`, so that what it holds can open nothing else */
    AVIOContext *io;
    double deadline_ms;
    bool closing;

    /* A file's pace. The times are the stream's, in seconds. */
    double started_ms, played, latest, origin;
} fv_live_input;

/* Fails if the address could never be opened. */
fovea_status fv_input_classify(const char *address, fv_input_kind *kind, fovea_error *err);

/* These return 0 or one of FFmpeg's errors, which is AVERROR(ETIMEDOUT) after a stall. Close an input even if
 * it failed to open. Reading waits until a file's packet is due. */
int fv_input_open(fv_live_input *input, const fv_live_options *options, fv_input_kind kind);
int fv_input_read(fv_live_input *input, AVPacket *packet);
void fv_input_close(fv_live_input *input);

/* Sleeps until a time of fv_now_ms. Returns false, and early, if the source is to stop. */
bool fv_live_sleep(const fv_live_options *options, double until_ms);

#endif
