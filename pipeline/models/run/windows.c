#include "pipeline/models/run/windows.h"

int fv_grid_windows(const fv_model *m, const fv_grid *grid)
{
    if (m->text.causal)
        return 1;
    return FV_DIV_UP(grid->width, m->window) * FV_DIV_UP(grid->height, m->window);
}

int fv_most_windows(const fv_model *m, int rows, int max_segments, int level)
{
    if (m->text.causal)
        return FV_MIN(rows, max_segments);
    if (!m->window)
        return 0;
    if (m->info.fixed_size) {
        const fv_grid grid = fv_fixed_grid(m, level);
        return rows / fv_fixed_rows(m, 0) * fv_grid_windows(m, &grid);
    }
    /* The emptiest windows are those of a picture that is one token high. */
    const int tokens = rows / fv_merged_patches(m);
    return FV_MIN(tokens, tokens / (m->window / m->info.merge) + max_segments);
}

/* ---- Qwen2.5-VL: windows at the edges are smaller ---- */

void fv_fill_slots(const fv_model *m, const fv_grid *grid, fv_slot *slots)
{
    const int patches = fv_merged_patches(m), side = m->window / m->info.merge;
    const int across = grid->width / m->info.merge, down = grid->height / m->info.merge;
    for (int top = 0; top < down; top += side) {
        for (int left = 0; left < across; left += side) {
            const fv_slot *end = slots + (ptrdiff_t)m->window * m->window;
            const int right = FV_MIN(left + side, across);
            for (int y = top; y < FV_MIN(top + side, down); y++)
                for (int row = (y * across + left) * patches; row < (y * across + right) * patches; row++)
                    *slots++ = fv_make_slot(grid->first_row + row, 0);
            while (slots < end)
                *slots++ = fv_make_slot(FV_NO_ROW, 0);
        }
    }
}

/* ---- Swin: the grid is padded to whole windows, then rolled ---- */

/* Where a place on a rolled axis came from, and whether it wrapped round from the other end. Rows that differ
 * in wrapping are in different mask groups. */
typedef struct place {
    int source, wrapped;
} place;

static place rolled(int at, int length, int window, int shift)
{
    const int padded = FV_ROUND_UP(length, window);
    return (place){(at + shift) % padded, at + shift >= padded};
}

static fv_slot *fill_rolled_slots(const fv_grid *grid, int window, int shift, fv_slot *slots)
{
    for (int top = 0; top < grid->height; top += window) {
        for (int left = 0; left < grid->width; left += window) {
            for (int i = 0; i < window * window; i++) {
                const place x = rolled(left + i % window, grid->width, window, shift);
                const place y = rolled(top + i / window, grid->height, window, shift);
                const bool inside = x.source < grid->width && y.source < grid->height;
                *slots++ = fv_make_slot(inside ? grid->first_row + y.source * grid->width + x.source
                                               : FV_PADDING_ROW,
                                        2 * y.wrapped + x.wrapped);
            }
        }
    }
    return slots;
}

/* Patch merging joins each 2 x 2 of rows in column-major order, as transformers does. */
static int32_t *fill_joins(const fv_grid *grid, int32_t *rows)
{
    for (int top = 0; top < grid->height; top += 2)
        for (int left = 0; left < grid->width; left += 2)
            for (int x = left; x < left + 2; x++)
                for (int y = top; y < top + 2; y++)
                    *rows++ = x < grid->width && y < grid->height ? grid->first_row + y * grid->width + x
                                                                  : FV_NO_ROW;
    return rows;
}

static void fill_level(const fv_model *m, const fv_window_tables *tables, int level, int pictures)
{
    fv_slot *plain = tables->slots[level][0], *shifted = tables->slots[level][1];
    int32_t *joins = tables->joins[level];
    fv_grid grid = fv_fixed_grid(m, level);
    for (int i = 0; i < pictures; i++, grid.first_row += grid.width * grid.height) {
        plain = fill_rolled_slots(&grid, m->window, 0, plain);
        shifted = fill_rolled_slots(&grid, m->window, m->window / 2, shifted);
        if (level + 1 < m->levels)
            joins = fill_joins(&grid, joins);
    }
}

static void fill_bias(const fv_block *b, int window, float *bias)
{
    const fv_tensor *table = &b->relative_bias;
    for (int head = 0; head < b->heads; head++) {
        for (int query = 0; query < window * window; query++) {
            for (int key = 0; key < window * window; key++) {
                const int dy = query / window - key / window, dx = query % window - key % window;
                const int entry = ((dy + window - 1) * (2 * window - 1) + dx + window - 1) * b->heads + head;
                fv_to_floats(bias++, (const char *)table->data + (size_t)entry * fv_dtype_size(table->dtype),
                             table->dtype, 1);
            }
        }
    }
}

/* transformers pads with zeros after the norm, so a padding row's key and value are the biases of K and V. */
static void fill_padding(const fv_layer *qkv, fv_dtype dtype, uint8_t *padding)
{
    for (const fv_slice *slice = &qkv->slices[1]; slice <= &qkv->slices[2]; slice++) {
        for (size_t i = 0; i < slice->bias.count; i++, padding += fv_dtype_size(dtype)) {
            float value;
            fv_to_floats(&value, (const char *)slice->bias.data + i * fv_dtype_size(slice->bias.dtype),
                         slice->bias.dtype, 1);
            fv_from_floats(padding, dtype, &value, 1);
        }
    }
}

/* ---- CLIP's text: each token sees those up to itself ---- */

/* A bias must be finite. This one is far beyond any score, so its exponential is exactly zero. */
static const float HIDDEN = -1e9f;

static void fill_causal_mask(int size, float *bias)
{
    for (int query = 0; query < size; query++)
        for (int key = query + 1; key < size; key++)
            bias[query * size + key] = HIDDEN;
}

/* ---- All the tables ---- */

fv_window_tables fv_windows_lay_out(const fv_model *m, fv_pass_capacity capacity, fv_layout *layout)
{
    fv_window_tables t = {0};
    const size_t size = (size_t)fv_window_size(m);
    if (m->text.causal)
        t.causal_mask = fv_layout_take(layout, size * size, sizeof(float));
    if (fv_stages_windows(m)) {
        const size_t most = (size_t)fv_most_windows(m, capacity.rows, capacity.segments, 0);
        t.slots[0][0] = fv_layout_take(layout, most * size, sizeof(fv_slot));
        t.live = fv_layout_take(layout, 1, sizeof(int32_t));
        t.numbers = fv_layout_take(layout, most + 1, sizeof(int32_t));
    } else if (m->window) {
        for (int level = 0; level < m->levels; level++) {
            const size_t slots = (size_t)fv_most_windows(m, capacity.rows, capacity.segments, level) * size;
            const size_t joined = level + 1 < m->levels ? (size_t)fv_rows_at(m, capacity.rows, level + 1) : 0;
            t.slots[level][0] = fv_layout_take(layout, slots, sizeof(fv_slot));
            t.slots[level][1] = fv_layout_take(layout, slots, sizeof(fv_slot));
            t.joins[level] = fv_layout_take(layout, 4 * joined, sizeof(int32_t));
        }
        for (int i = 0; i < m->depth; i++) {
            t.bias[i] = fv_layout_take(layout, (size_t)m->blocks[i].heads * size * size, sizeof(float));
            t.padding[i] =
                fv_layout_take(layout, 2 * (size_t)fv_width_at(m, m->blocks[i].level), sizeof(float));
        }
    }
    return t;
}

void fv_windows_fill(const fv_model *m, const fv_window_tables *tables, fv_pass_capacity capacity,
                     fv_dtype activations)
{
    if (m->text.causal)
        fill_causal_mask(fv_window_size(m), tables->causal_mask);
    if (fv_stages_windows(m)) {
        for (int i = fv_most_windows(m, capacity.rows, capacity.segments, 0); i >= 0; i--)
            tables->numbers[i] = i;
    } else if (m->window) {
        for (int level = 0; level < m->levels; level++)
            fill_level(m, tables, level, capacity.rows / fv_fixed_rows(m, 0));
        for (int i = 0; i < m->depth; i++) {
            fill_bias(&m->blocks[i], m->window, tables->bias[i]);
            fill_padding(&m->layers[m->blocks[i].qkv], activations, tables->padding[i]);
        }
    }
}
