/* Made-up JPEGs, over sizes, contents, qualities, samplings, tables and restart intervals. */
#ifndef FV_TOOLS_CHECK_JPEG_SEEDED_H
#define FV_TOOLS_CHECK_JPEG_SEEDED_H

#include "tools/check_jpeg/comparison.h"

/* The caller frees the file. A device's decoder is meant for every one of these. */
jpeg_case seeded_jpeg(unsigned seed);

/* Changes or removes a few bytes of the file. */
void damage_jpeg(jpeg_case *c, unsigned seed);

#endif
