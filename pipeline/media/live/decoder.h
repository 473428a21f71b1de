/* Decodes a live source's packets, keeps the newest frame, and counts the others. */
#ifndef FV_PIPELINE_MEDIA_LIVE_DECODER_H
#define FV_PIPELINE_MEDIA_LIVE_DECODER_H

#include "pipeline/media/live.h"
#include "pipeline/media/live/backlog.h"

typedef struct fv_live_decoder fv_live_decoder;

/* Null if memory ran out. */
fv_live_decoder *fv_live_decoder_create(const fv_live_options *options);
void fv_live_decoder_free(fv_live_decoder *decoder);

/* Decodes the backlog, and if it is the `last`, also what the codec has held back. Damage is no failure. */
void fv_live_decoder_feed(fv_live_decoder *decoder, fv_live_backlog *backlog, bool last);

/* The newest frame, unless it has been taken. Its pixels last until the next call. */
const AVFrame *fv_live_decoder_take(fv_live_decoder *decoder, fv_live_frame *facts, int *orientation);

#endif
