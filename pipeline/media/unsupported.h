/* Formats that fovea knows by their signatures but does not read, so that a refusal can name them. */
#ifndef FV_PIPELINE_MEDIA_UNSUPPORTED_H
#define FV_PIPELINE_MEDIA_UNSUPPORTED_H

#include "base/error.h"

/* Fails with FOVEA_UNSUPPORTED if the file is one of them. Ask only about a file that signature.h does not
 * recognise, since some of these signatures could be another format's pixels. */
fovea_status fv_refuse_unsupported(const uint8_t *file, size_t bytes, fovea_error *err);

#endif
