#include "tools/check/windows.h"

#include <math.h>

/* Which of Swin's three bands a position of the rolled and padded grid is in. */
static int band(int position, int padded, int side)
{
    return (position >= padded - side) + (position >= padded - side / 2);
}

static int shifted_slots(const window_case *c, fv_slot *slots)
{
    const int across = FV_DIV_UP(c->grid, c->side), padded = across * c->side, area = c->grid * c->grid;
    for (int window = 0; window < c->count; window++) {
        const int picture = window / (across * across);
        for (int i = 0; i < c->size; i++) {
            const int x = window % across * c->side + i % c->side,
                      y = window / across % across * c->side + i / c->side;
            const int from_x = (x + c->side / 2) % padded, from_y = (y + c->side / 2) % padded;
            const bool inside = from_x < c->grid && from_y < c->grid;
            *slots++ = fv_make_slot(inside ? picture * area + from_y * c->grid + from_x : FV_PADDING_ROW,
                                    3 * band(y, padded, c->side) + band(x, padded, c->side));
        }
    }
    return FV_DIV_UP(c->count, across * across) * area;
}

static int ragged_slots(trial *t, const window_case *c, fv_slot *slots)
{
    int rows = 0;
    for (int window = 0; window < c->count; window++) {
        const int used = window % 2 ? c->size : random_int(t, 1, c->size);
        for (int i = 0; i < c->size; i++)
            *slots++ = fv_make_slot(i < used ? rows++ : FV_NO_ROW, 0);
    }
    return rows;
}

static int scattered_slots(trial *t, const window_case *c, fv_slot *slots)
{
    const int rows = c->count * c->size + 3, *order = random_order(t, rows);
    for (int window = 0; window < c->count; window++) {
        const int groups = window % 3 ? random_int(t, 1, FV_MASK_GROUPS) : 1;
        const int holes = window == 2       ? 8
                          : window % 4 == 1 ? 7
                                            : 1; /* in eighths; the third window is empty */
        for (int i = 0; i < c->size; i++, order++) {
            const int row = random_int(t, 1, 8) <= holes ? FV_NO_ROW
                            : random_int(t, 0, 7)        ? *order
                                                         : FV_PADDING_ROW;
            *slots++ = fv_make_slot(row, FV_MASK_GROUPS - random_int(t, 1, groups));
        }
    }
    return rows;
}

window_data make_windows(trial *t, const window_case *c)
{
    static const char *const patterns[] = {"in order", "shifted", "ragged", "scattered"};
    name_trial(t, "%d windows of %d, %d heads of %d, %s, %s, %d biases", c->count, c->size, c->heads,
               c->head_dim, c->layout == PACKED ? "packed" : "planar", patterns[c->pattern], c->bias_heads);
    window_data data = {*c,
                        c->count * c->size,
                        {.heads = c->heads,
                         .head_dim = c->head_dim,
                         .scale = 1 / sqrtf((float)c->head_dim),
                         .size = c->size,
                         .count = c->count,
                         .bias_heads = c->bias_heads}};
    if (c->pattern != IN_ORDER) {
        fv_slot *slots = host_alloc(t, data.rows * sizeof *slots);
        data.args.slots = slots;
        data.rows = c->pattern == SHIFTED  ? shifted_slots(c, slots)
                    : c->pattern == RAGGED ? ragged_slots(t, c, slots)
                                           : scattered_slots(t, c, slots);
    }
    if (c->pattern == SCATTERED || (c->pattern == SHIFTED && c->grid % c->side))
        data.args.padding = random_table(t, 2, c->heads * c->head_dim, PLAIN).data;
    if (c->bias_heads)
        data.args.bias = random_floats(t, (size_t)c->bias_heads * c->size * c->size, 0, 1.5f);
    return data;
}

int window_matrix_rows(const window_data *data)
{
    return data->rows * (data->c.layout == PLANAR ? data->c.heads : 1);
}

int window_matrix_cols(const window_data *data)
{
    return data->c.head_dim * (data->c.layout == PLANAR ? 1 : data->c.heads);
}

static fv_heads heads_of(const window_data *data, fv_matrix m, size_t slice)
{
    const bool planar = data->c.layout == PLANAR;
    const size_t first =
        slice * (planar ? window_matrix_rows(data) * m.stride : (size_t)window_matrix_cols(data));
    return (fv_heads){(char *)m.data + first * fv_dtype_size(m.dtype), m.stride,
                      planar ? data->rows * m.stride : (size_t)data->c.head_dim};
}

void attach_windows(const window_data *data, fv_window_args *args, fv_matrix qkv, fv_matrix out)
{
    args->q = heads_of(data, qkv, 0);
    args->k = heads_of(data, qkv, 1);
    args->v = heads_of(data, qkv, 2);
    args->out = heads_of(data, out, 0);
}

fv_window_args upload_windows(trial *t, const window_data *data, table values, int padding, const buffer *out)
{
    const window_case *c = &data->c;
    fv_window_args args = data->args;
    args.slots = upload(t, args.slots, (size_t)c->count * c->size * sizeof *args.slots);
    args.bias = upload(t, args.bias, (size_t)c->bias_heads * c->size * c->size * sizeof *args.bias);
    args.constant_bias = t->timed || t->index % 2; /* a tower's always is */
    if (args.padding)
        args.padding = input_matrix(t, (table){(float *)args.padding, 2, c->heads * c->head_dim}, 2, 0).data;
    const int rows = window_matrix_rows(data) * (c->layout == PLANAR ? 3 : 1);
    attach_windows(data, &args, input_matrix(t, values, rows, padding).matrix, out->matrix);
    return args;
}
