#include "pipeline/text/bpe.h"

#include <stdlib.h>

#include "pipeline/text/unicode.h"

/* ---- The table of merges, sorted by pair ---- */

typedef struct merge {
    int32_t left, right, rank, id;
} merge;

void fv_bpe_add_merge(fv_bpe *bpe, int32_t left, int32_t right, int32_t joined)
{
    const merge m = {left, right, (int32_t)(bpe->merges.bytes / sizeof m), joined};
    fv_append(&bpe->merges, (fv_string){(const char *)&m, sizeof m});
}

static int compare_pairs(const void *left, const void *right)
{
    const merge *a = left, *b = right;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

static int compare_merges(const void *a, const void *b)
{
    const int order = compare_pairs(a, b);
    return order ? order : ((const merge *)a)->rank - ((const merge *)b)->rank;
}

/* A pair that is listed twice keeps its later rank. */
bool fv_bpe_finish(fv_bpe *bpe)
{
    merge *merges = (merge *)bpe->merges.data;
    const size_t count = bpe->merges.bytes / sizeof *merges;
    if (count)
        qsort(merges, count, sizeof *merges, compare_merges);
    for (size_t i = count; i-- > 1;)
        if (compare_pairs(&merges[i - 1], &merges[i]) == 0)
            merges[i - 1] = merges[i];
    return fv_vocabulary_finish(&bpe->pieces) && !bpe->merges.failed;
}

void fv_bpe_free(fv_bpe *bpe)
{
    fv_vocabulary_free(&bpe->pieces);
    free(bpe->merges.data);
}

/* ---- Merging a word ---- */

enum { NONE = -1 };

/* A word is a linked list of these. One that was merged into its left neighbour has no id. */
typedef struct symbol {
    int32_t id, previous, next;
} symbol;

/* A merge that was possible at some time. The lowest rank goes first, and then the leftmost. */
typedef struct proposal {
    int32_t rank, at, id;
} proposal;

typedef struct merging {
    const fv_bpe *bpe;
    symbol *symbols;
    int32_t count;
    proposal *heap; /* each merge takes one out and puts at most two in, so twice `count` is enough */
    size_t waiting;
} merging;

static bool precedes(proposal a, proposal b)
{
    return a.rank != b.rank ? a.rank < b.rank : a.at < b.at;
}

static void push(merging *m, proposal c)
{
    size_t at = m->waiting++;
    for (; at > 0 && precedes(c, m->heap[(at - 1) / 2]); at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = c;
}

static proposal pop(merging *m)
{
    const proposal first = m->heap[0], last = m->heap[--m->waiting];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->waiting; at = child) {
        child += child + 1 < m->waiting && precedes(m->heap[child + 1], m->heap[child]);
        if (!precedes(m->heap[child], last))
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return first;
}

/* The merge of the symbol `at` with the next, or null. */
static const merge *merge_at(const merging *m, int32_t at)
{
    const fv_string table = fv_contents(&m->bpe->merges);
    if (at == NONE || m->symbols[at].next == NONE)
        return NULL;
    const merge pair = {.left = m->symbols[at].id, .right = m->symbols[m->symbols[at].next].id};
    return bsearch(&pair, table.data, table.bytes / sizeof pair, sizeof pair, compare_pairs);
}

static void propose(merging *m, int32_t at)
{
    const merge *found = merge_at(m, at);
    if (found)
        push(m, (proposal){found->rank, at, found->id});
}

static void merge_all(merging *m)
{
    for (int32_t at = 0; at < m->count; at++)
        propose(m, at);
    while (m->waiting) {
        const proposal c = pop(m);
        const merge *still = merge_at(m, c.at);
        if (!still || still->id != c.id)
            continue;
        symbol *left = &m->symbols[c.at], *right = &m->symbols[left->next];
        *left = (symbol){c.id, left->previous, right->next};
        *right = (symbol){FV_NO_ID, NONE, NONE};
        if (left->next != NONE)
            m->symbols[left->next].previous = c.at;
        propose(m, left->previous);
        propose(m, c.at);
    }
}

static void add_symbol(merging *m, int32_t id)
{
    if (m->count)
        m->symbols[m->count - 1].next = m->count;
    m->symbols[m->count] = (symbol){id == FV_NO_ID ? m->bpe->unknown_id : id, m->count - 1, NONE};
    m->count++;
}

static void add_character(merging *m, fv_string character, bool ends_word)
{
    char piece[4 + sizeof FV_WORD_END];
    const char *end = stpcpy(mempcpy(piece, character.data, character.bytes), ends_word ? FV_WORD_END : "");
    const int32_t id = fv_vocabulary_find(&m->bpe->pieces, (fv_string){piece, (size_t)(end - piece)});
    if (id != FV_NO_ID || !m->bpe->byte_fallback) {
        add_symbol(m, id);
        return;
    }
    for (size_t i = 0; i < character.bytes; i++)
        add_symbol(m, fv_find_byte(&m->bpe->pieces, character.data[i], FV_NO_ID));
}

void fv_bpe_encode(const fv_bpe *bpe, fv_string word, fv_ids *ids)
{
    merging m = {.bpe = bpe, .symbols = malloc((word.bytes + 1) * (sizeof(symbol) + 2 * sizeof(proposal)))};
    if (!m.symbols) {
        ids->failed = true;
        return;
    }
    m.heap = (proposal *)(m.symbols + word.bytes);
    for (size_t at = 0, end = 0; at < word.bytes; at = end) {
        fv_next_character(word, &end);
        add_character(&m, (fv_string){word.data + at, end - at}, end == word.bytes && bpe->marks_word_ends);
    }
    merge_all(&m);
    for (int32_t at = m.count ? 0 : NONE; at != NONE; at = m.symbols[at].next)
        fv_push_id(ids, m.symbols[at].id);
    free(m.symbols);
}
