/* What must hold of any text's tokens. */
#ifndef FV_TESTS_FUZZ_TOKENIZE_H
#define FV_TESTS_FUZZ_TOKENIZE_H

#include "pipeline/models/spec/architecture.h"
#include "pipeline/models/text.h"
#include "tests/fuzz/support.h"

static inline void fuzz_tokenize(const fv_text_side *text, const void *data, size_t bytes)
{
    const fv_text_embedding *table = &fv_text_model(text)->text;
    fv_tokens tokens;
    fovea_error err;
    if (!fuzz_succeeded(fv_text_tokenize(text, data, bytes, &tokens, &err), &err))
        return;
    assert(tokens.count >= 1 && tokens.count <= table->length);
    assert(!tokens.truncated || tokens.count >= table->length - 1);
    assert(table->pad_id >= 0 && table->pad_id < table->vocabulary);
    for (int i = 0; i < tokens.count; i++)
        assert(tokens.ids[i] >= 0 && tokens.ids[i] < table->vocabulary);
    const int rows = fv_text_geometry(text, &tokens).rows;
    assert(rows >= 1 && rows <= table->length);
}

#endif
