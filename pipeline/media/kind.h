/* Tells pictures and videos from the other files that lie among them. */
#ifndef FV_PIPELINE_MEDIA_KIND_H
#define FV_PIPELINE_MEDIA_KIND_H

#include "base/error.h"

/* Enough for any signature, and for a recording of a stream that begins some frames before a keyframe. */
enum { FV_MEDIA_HEAD_BYTES = 256 << 10 };

/* Judges a file by its first bytes. It fails with FOVEA_UNSUPPORTED for a format that fovea knows but does
 * not read, and with FOVEA_BAD_MEDIA for anything else that is no picture or video. */
fovea_status fv_recognise_media(const uint8_t *head, size_t bytes, fovea_error *err);

/* Some files show what they are only to a decoder. The protocol has no codes for these cases, so they are
 * told by words in the item's error. */
#define FV_SAYS_CAMERA_RAW "camera RAW ("
#define FV_SAYS_ONLY_AUDIO "audio but "
#define FV_SAYS_NO_MODULE "cannot decode "

/* Whether the file is sound, but is no picture or video that fovea reads. */
bool fv_refusal_means_other_kind(const fovea_error *refusal);
/* Whether the fault is the installation's, which lacks the format's decoder. */
bool fv_refusal_means_no_decoder(const fovea_error *refusal);

#endif
