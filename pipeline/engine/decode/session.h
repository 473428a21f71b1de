/* One of the device's video decoders, at work on a range. A worker feeds it packets, and resizes the frames
 * that are wanted straight into the frame pool, so their pixels never reach the host. One thread at a time
 * may use a session. */
#ifndef FV_PIPELINE_ENGINE_DECODE_SESSION_H
#define FV_PIPELINE_ENGINE_DECODE_SESSION_H

#include "pipeline/engine/decode/decode.h"

typedef struct fv_session fv_session;

/* Whether a planned video file is worth offering to a session. */
bool fv_session_suits(const fv_device_settings *settings, const fv_job_item *item);

/* It takes no device memory until its first video. Destroy *created even if this fails. */
fovea_status fv_session_create(const fv_device_settings *settings, fv_backend *backend, fv_session **created,
                               fovea_error *err);
/* Accepts null. */
void fv_session_destroy(fv_session *session);

/* Decodes a range's next segment into its block of the pool, or sets *declined if the host must decode it. If
 * this fails, the device has failed. */
fovea_status fv_session_decode(fv_session *session, const fv_segment_decoder *decoder,
                               fv_job_segment *segment, bool *declined, fovea_error *err);

/* How much the driver must do before a session can decode a video, from least to most. */
typedef enum fv_session_fit { FV_SESSION_READY, FV_SESSION_UNUSED, FV_SESSION_MISMATCHED } fv_session_fit;

fv_session_fit fv_session_fit_for(const fv_session *session, const fv_coded_video *video);

/* Whether it has begun a range, and can go on with it. */
bool fv_session_has_range(const fv_session *session);
/* Gives the range up, without a call into the device. */
void fv_session_leave_range(fv_session *session);

#endif
