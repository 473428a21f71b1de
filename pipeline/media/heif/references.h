/* libheif before 1.18 refuses a whole file over references between items that it does not expect. An iPhone's
 * photos have such references since iOS 18: their gain map and metadata belong both to the primary image and
 * to an HDR image ('tmap') that is derived from it. None of that goes into the primary image's pixels. */
#ifndef FV_PIPELINE_MEDIA_HEIF_REFERENCES_H
#define FV_PIPELINE_MEDIA_HEIF_REFERENCES_H

#include "base/common.h"

/* Removes the references that the primary image does not need. The rest of the file stays in its place.
 * Returns false, and may have spoilt the file, if there are none or the references are damaged. */
bool fv_heif_prune_references(uint8_t *file, size_t bytes);

#endif
