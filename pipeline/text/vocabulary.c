#include "pipeline/text/vocabulary.h"

#include <stdlib.h>

void fv_vocabulary_add(fv_vocabulary *v, fv_string text, int32_t id, float score)
{
    if (!text.bytes)
        return;
    const fv_text_piece piece = {(uint32_t)v->texts.bytes, (uint32_t)text.bytes, id, score};
    fv_append(&v->texts, text);
    fv_append(&v->pieces, (fv_string){(const char *)&piece, sizeof piece});
}

static int compare_pieces(const void *left, const void *right, void *texts)
{
    const fv_text_piece *a = left, *b = right;
    const int order =
        memcmp((char *)texts + a->offset, (char *)texts + b->offset, FV_MIN(a->bytes, b->bytes));
    if (order)
        return order;
    return a->bytes != b->bytes ? (int)a->bytes - (int)b->bytes : (int)a->offset - (int)b->offset;
}

bool fv_vocabulary_finish(fv_vocabulary *v)
{
    if (v->texts.failed || v->pieces.failed)
        return false;
    if (v->pieces.bytes)
        qsort_r(v->pieces.data, v->pieces.bytes / sizeof(fv_text_piece), sizeof(fv_text_piece),
                compare_pieces, v->texts.data);
    return true;
}

void fv_vocabulary_free(fv_vocabulary *v)
{
    free(v->texts.data);
    free(v->pieces.data);
}

fv_prefixes fv_prefixes_of(const fv_vocabulary *v, fv_string text)
{
    const fv_text_piece *first = (const fv_text_piece *)v->pieces.data;
    return (fv_prefixes){v->texts.data, first, first ? first + v->pieces.bytes / sizeof *first : NULL, text,
                         0};
}

/* The first of the remaining pieces that goes on with `byte` or a greater one. */
static const fv_text_piece *lower_bound(const fv_prefixes *p, int byte)
{
    const fv_text_piece *low = p->first, *high = p->end;
    while (low < high) {
        const fv_text_piece *middle = low + (high - low) / 2;
        if (middle->bytes > p->depth && (uint8_t)p->texts[middle->offset + p->depth] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const fv_text_piece *fv_next_prefix(fv_prefixes *p)
{
    while (p->first != p->end && p->depth < p->text.bytes) {
        const int byte = (uint8_t)p->text.data[p->depth];
        p->first = lower_bound(p, byte);
        p->end = lower_bound(p, byte + 1);
        p->depth++;
        if (p->first != p->end && p->first->bytes == p->depth)
            return p->first;
    }
    return NULL;
}

const fv_text_piece *fv_longest_prefix(const fv_vocabulary *v, fv_string text)
{
    fv_prefixes prefixes = fv_prefixes_of(v, text);
    const fv_text_piece *longest = NULL;
    for (const fv_text_piece *piece; (piece = fv_next_prefix(&prefixes));)
        longest = piece;
    return longest;
}

int32_t fv_vocabulary_find(const fv_vocabulary *v, fv_string text)
{
    const fv_text_piece *piece = fv_longest_prefix(v, text);
    return piece && piece->bytes == text.bytes ? piece->id : FV_NO_ID;
}

int32_t fv_find_byte(const fv_vocabulary *v, char byte, int32_t otherwise)
{
    static const char digits[] = "0123456789ABCDEF";
    const char name[] = {'<', '0', 'x', digits[(uint8_t)byte >> 4], digits[byte & 15], '>'};
    const int32_t id = fv_vocabulary_find(v, (fv_string){name, sizeof name});
    return id == FV_NO_ID ? otherwise : id;
}
