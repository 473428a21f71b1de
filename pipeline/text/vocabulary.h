/* A set of pieces of text, each with its id. It is a sorted array, which also serves as a trie: the pieces
 * that share a prefix are neighbours. */
#ifndef FV_PIPELINE_TEXT_VOCABULARY_H
#define FV_PIPELINE_TEXT_VOCABULARY_H

#include "pipeline/text/buffer.h"

enum { FV_NO_ID = -1, FV_MAX_PIECE_BYTES = 1024 };

typedef struct fv_text_piece {
    uint32_t offset, bytes; /* within the vocabulary's `texts` */
    int32_t id;
    float score; /* Unigram's log probability */
} fv_text_piece;

/* It starts zeroed, and can be searched once it is finished. */
typedef struct fv_vocabulary {
    fv_byte_buffer texts, pieces;
} fv_vocabulary;

/* Of two pieces with one text, the first counts. An empty piece is left out. */
void fv_vocabulary_add(fv_vocabulary *v, fv_string text, int32_t id, float score);
/* Returns false if memory ran out while pieces were added. */
bool fv_vocabulary_finish(fv_vocabulary *v);
void fv_vocabulary_free(fv_vocabulary *v);

/* Goes through the pieces that a text starts with, from the shortest. */
typedef struct fv_prefixes {
    const char *texts;
    const fv_text_piece *first, *end; /* those that share the text's first `depth` bytes */
    fv_string text;
    size_t depth;
} fv_prefixes;

fv_prefixes fv_prefixes_of(const fv_vocabulary *v, fv_string text);
/* Returns null after the last. */
const fv_text_piece *fv_next_prefix(fv_prefixes *p);

/* Null if the text starts with no piece. */
const fv_text_piece *fv_longest_prefix(const fv_vocabulary *v, fv_string text);
/* FV_NO_ID unless the whole text is a piece. */
int32_t fv_vocabulary_find(const fv_vocabulary *v, fv_string text);
/* The id of the piece that stands for a single byte, such as <0xE2>, or else `otherwise`. */
int32_t fv_find_byte(const fv_vocabulary *v, char byte, int32_t otherwise);

#endif
