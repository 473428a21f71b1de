/* SentencePiece's normalizer, which replaces strings by a table that the model's file carries. */
#ifndef FV_PIPELINE_TEXT_CHARSMAP_H
#define FV_PIPELINE_TEXT_CHARSMAP_H

#include "pipeline/text/buffer.h"

/* Views of the file's precompiled_charsmap. A zeroed one replaces nothing. */
typedef struct fv_charsmap {
    fv_string trie, replacements;
} fv_charsmap;

/* Returns false if the parts do not fit in `compiled`. What they hold is checked as it is used. */
bool fv_charsmap_read(fv_string compiled, fv_charsmap *map);

/* Applies the map, and begins each word with one FV_SPACE_MARK in place of any spaces. */
void fv_charsmap_normalize(const fv_charsmap *map, fv_string text, fv_byte_buffer *out);

#endif
