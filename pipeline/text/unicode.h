/* What tokenizers ask of Unicode, on top of utf8proc. */
#ifndef FV_PIPELINE_TEXT_UNICODE_H
#define FV_PIPELINE_TEXT_UNICODE_H

#include "pipeline/text/buffer.h"

/* SentencePiece's stand-in for a space. */
#define FV_SPACE_MARK "\xe2\x96\x81"
enum { FV_SPACE_MARK_CODE = 0x2581 };

/* How many bytes from the start are well-formed UTF-8. */
size_t fv_valid_utf8_bytes(fv_string text);

/* Returns the character at *at, which must lie within the text, and moves past it. A byte that begins none
 * gives U+FFFD. */
int32_t fv_next_character(fv_string text, size_t *at);
void fv_append_character(fv_byte_buffer *out, int32_t code);

/* The classes \s, \p{L} and \p{N} of regular expressions. */
typedef enum fv_character_class { FV_SPACE, FV_LETTER, FV_NUMBER, FV_OTHER_CHARACTER } fv_character_class;
fv_character_class fv_class_of(int32_t code);

void fv_append_nfc(fv_byte_buffer *out, fv_string text);
void fv_append_lower_case(fv_byte_buffer *out, int32_t code);
/* Whether the character from `begin` to `end` is a capital sigma that ends a word. Python's lower case then
 * has the final form of the letter, whereas that of the tokenizers library never has. */
bool fv_is_final_sigma(fv_string text, size_t begin, size_t end);

#endif
