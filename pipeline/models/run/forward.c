/* The forward pass, for every family and every back end. */
#include <math.h>

#include "pipeline/models/run/tower.h"

/* ---- Views of the arena ---- */

static fv_matrix in_work(const fv_tower *t, size_t offset, int rows, int cols, size_t stride)
{
    const fv_dtype dtype = t->backend->activations;
    return (fv_matrix){(char *)t->work + offset * fv_dtype_size(dtype), dtype, rows, cols, stride};
}

static fv_matrix input_of(const fv_tower *t, int layer, int rows)
{
    const fv_layer *l = &t->model->layers[layer];
    return in_work(t, 0, rows, fv_input_cols(l), fv_input_stride(l));
}

fv_matrix fv_patches(const fv_tower *t, int rows)
{
    return input_of(t, t->model->embedding.layer, rows);
}

fv_matrix fv_residual(const fv_tower *t, int rows, int level)
{
    const int width = fv_width_at(t->model, level);
    return (fv_matrix){t->residual, t->backend->activations, fv_rows_at(t->model, rows, level), width,
                       (size_t)width};
}

static fv_matrix columns(fv_matrix m, int first, int count)
{
    m.data = (char *)m.data + (size_t)first * fv_dtype_size(m.dtype);
    m.cols = count;
    return m;
}

/* A token's patches are consecutive rows of a dense matrix, so joining them moves nothing. */
static fv_matrix joined(fv_matrix m, int patches)
{
    m.rows /= patches;
    m.cols *= patches;
    m.stride *= (size_t)patches;
    return m;
}

/* ---- Operations ---- */

static void linear(const fv_tower *t, fv_stream *s, int layer, fv_linear_args args)
{
    t->backend->ops->linear(s, t->layers[layer], &args);
}

static void norm(const fv_tower *t, fv_stream *s, const fv_norm_weights *weights, fv_norm_table table,
                 fv_matrix in, fv_matrix out)
{
    const fv_norm n = {weights->kind, weights->epsilon, t->constants + table.gain,
                       weights->bias.data ? t->constants + table.bias : NULL};
    t->backend->ops->norm(s, &n, &in, &out);
}

static fv_heads heads_of(fv_matrix m, int first_col, int head_dim)
{
    return (fv_heads){columns(m, first_col, 0).data, m.stride, (size_t)head_dim};
}

static void attend_in_windows(const fv_tower *t, fv_stream *s, int index, const fv_attention_args *a,
                              int count)
{
    const fv_model *m = t->model;
    const fv_block *b = &m->blocks[index];
    const fv_window_tables *tables = &t->window_tables;
    fv_window_args args = {
        .q = heads_of(a->qkv, 0, a->head_dim),
        .k = heads_of(a->qkv, a->out.cols, a->head_dim),
        .v = heads_of(a->qkv, 2 * a->out.cols, a->head_dim),
        .out = heads_of(a->out, 0, a->head_dim),
        .heads = b->heads,
        .head_dim = a->head_dim,
        .scale = a->scale,
        .size = m->window * m->window,
        .count = count,
        .slots = (const fv_slot *)(t->windows + tables->slots[b->level][b->reach == FV_SHIFTED_WINDOWS]),
    };
    if (m->info.fixed_size) {
        args.padding = t->windows + tables->padding[index];
        args.bias = (const float *)(t->windows + tables->bias[index]);
        args.bias_heads = b->heads;
        args.constant_bias = true;
    } else {
        args.live = (const int32_t *)(t->windows + tables->live);
    }
    t->backend->ops->window_attention(s, &args);
}

/* ---- The tower ---- */

/* Whether the layer just before block `index` writes its input, and so can name it as its reader. */
static bool is_norm_prepared(const fv_model *m, int index)
{
    if (index == 0)
        return m->embedding.norm.kind == FV_NORM_NONE;
    bool direct = index < m->depth && m->blocks[index].level == m->blocks[index - 1].level;
    for (int deep = 1; deep < m->merger_count; deep++)
        direct &= m->mergers[deep].after_block != index - 1;
    return direct;
}

static const fv_linear *reader_in_block(const fv_tower *t, int index)
{
    return is_norm_prepared(t->model, index) ? t->layers[t->model->blocks[index].qkv] : NULL;
}

static void run_embedding(const fv_tower *t, fv_stream *s, int rows)
{
    const fv_embedding *e = &t->model->embedding;
    const fv_matrix x = fv_residual(t, rows, 0);
    linear(t, s, e->layer,
           (fv_linear_args){.in = fv_patches(t, rows),
                            .out = x,
                            .accumulate = fv_has_table(t->model),
                            .next_layer = reader_in_block(t, 0)});
    if (e->norm.kind != FV_NORM_NONE)
        norm(t, s, &e->norm, t->tables.first_norm, x, x);
}

static void run_block(const fv_tower *t, fv_stream *s, int index, fv_matrix x, int windows)
{
    const fv_model *m = t->model;
    const fv_block *b = &m->blocks[index];
    const int head_dim = x.cols / b->heads;
    const fv_matrix qkv = in_work(t, 0, x.rows, 3 * x.cols, 3 * (size_t)x.cols);
    const fv_matrix mixed = in_work(t, (size_t)x.rows * qkv.stride, x.rows, x.cols, (size_t)x.cols);
    const fv_matrix hidden = input_of(t, b->down, x.rows);
    const fv_attention_args attention = {qkv, mixed, head_dim, 1 / sqrtf((float)head_dim),
                                         m->info.fixed_size ? fv_fixed_rows(m, b->level) : 0};

    linear(t, s, b->qkv,
           (fv_linear_args){.in = x,
                            .out = qkv,
                            .rope = {t->cos_sin, 2 * x.cols, head_dim},
                            .norm_prepared = is_norm_prepared(m, index)});
    if (b->reach == FV_WHOLE_SEGMENT)
        t->backend->ops->attention(s, t->segments, &attention);
    else
        attend_in_windows(t, s, index, &attention, windows);
    linear(t, s, b->projection,
           (fv_linear_args){.in = mixed, .out = x, .accumulate = true, .next_layer = t->layers[b->up]});
    linear(t, s, b->up, (fv_linear_args){.in = x, .out = hidden, .norm_prepared = true});
    linear(t, s, b->down,
           (fv_linear_args){
               .in = hidden, .out = x, .accumulate = true, .next_layer = reader_in_block(t, index + 1)});
}

static void run_reduction(const fv_tower *t, fv_stream *s, int level, int rows)
{
    const int layer = t->model->reductions[level];
    const fv_matrix x = fv_residual(t, rows, level + 1);
    const fv_gather_args gather = {fv_residual(t, rows, level), input_of(t, layer, x.rows),
                                   (const int32_t *)(t->windows + t->window_tables.joins[level])};
    t->backend->ops->gather(s, &gather);
    linear(t, s, layer, (fv_linear_args){.in = gather.out, .out = x});
}

static void run_merger(const fv_tower *t, fv_stream *s, int index, fv_matrix x)
{
    const fv_model *m = t->model;
    const fv_merger *merger = &m->mergers[index];
    const fv_matrix in = joined(x, fv_merged_patches(m)), hidden = input_of(t, merger->down, in.rows);
    const fv_matrix out = columns(fv_matrix_rows(t->tokens, 0, in.rows), index * m->info.dim, m->info.dim);
    linear(t, s, merger->up, (fv_linear_args){.in = in, .out = hidden});
    linear(t, s, merger->down, (fv_linear_args){.in = hidden, .out = out});
}

void fv_run_layers(const fv_tower *t, fv_stream *s, int rows, int windows)
{
    const fv_model *m = t->model;
    run_embedding(t, s, rows);
    for (int i = 0, level = 0, deep = 1; i < m->depth; i++) {
        if (m->blocks[i].level > level)
            run_reduction(t, s, level++, rows);
        const fv_matrix x = fv_residual(t, rows, level);
        run_block(t, s, i, x, m->info.fixed_size ? fv_most_windows(m, rows, 0, level) : windows);
        if (deep < m->merger_count && m->mergers[deep].after_block == i)
            run_merger(t, s, deep++, x);
    }

    const fv_matrix x = fv_residual(t, rows, m->levels - 1);
    if (m->final_norm.kind != FV_NORM_NONE && m->head.pooling != FV_POOL_NORMED_FIRST)
        norm(t, s, &m->final_norm, t->tables.final_norm, x, x);
    if (m->merger_count)
        run_merger(t, s, 0, x);
}

/* ---- Heads ---- */

static void run_attention_pool(const fv_tower *t, fv_stream *s, fv_matrix tokens, fv_matrix pooled)
{
    const fv_head *h = &t->model->head;
    const size_t cols = (size_t)tokens.cols;
    const fv_attention_pool_args attention_pool = {
        .kv = in_work(t, 0, tokens.rows, 2 * tokens.cols, 2 * cols),
        .out = in_work(t, (size_t)tokens.rows * 2 * cols, pooled.rows, tokens.cols, cols),
        .query = t->constants + t->tables.query,
        .head_dim = fv_head_dim(t->model),
    };
    const fv_matrix hidden = input_of(t, h->down, pooled.rows);
    linear(t, s, h->kv, (fv_linear_args){.in = tokens, .out = attention_pool.kv});
    t->backend->ops->attention_pool(s, &attention_pool, t->spans, t->span_count);
    linear(t, s, h->out, (fv_linear_args){.in = attention_pool.out, .out = pooled});
    linear(t, s, h->up, (fv_linear_args){.in = pooled, .out = hidden});
    linear(t, s, h->down, (fv_linear_args){.in = hidden, .out = pooled, .accumulate = true});
}

/* Segments of one size have their first rows a constant stride apart. */
static fv_matrix first_rows(fv_matrix tokens, int segments)
{
    tokens.stride *= (size_t)(tokens.rows / segments);
    tokens.rows = segments;
    return tokens;
}

void fv_run_head(const fv_tower *t, fv_stream *s, int rows)
{
    const fv_model *m = t->model;
    const fv_matrix tokens = fv_residual(t, rows, 0), pooled = fv_matrix_rows(t->pooled, 0, t->span_count);
    if (m->head.pooling == FV_POOL_ATTENTION)
        run_attention_pool(t, s, tokens, pooled);
    else if (m->head.pooling == FV_POOL_PROJECTED_FIRST)
        linear(t, s, m->head.out, (fv_linear_args){.in = first_rows(tokens, pooled.rows), .out = pooled});
    else
        norm(t, s, &m->final_norm, t->tables.final_norm, first_rows(tokens, pooled.rows), pooled);
}
