#include "pipeline/models/run/forward.h"

#include <math.h>

/* ---- Views of a matrix ---- */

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

static void linear(const fv_pass *p, int layer, fv_linear_args args)
{
    p->ops->linear(p->stream, p->layers[layer], &args);
}

static void norm(const fv_pass *p, const fv_norm_weights *weights, fv_norm_table table, fv_matrix in,
                 fv_matrix out)
{
    const fv_norm n = {weights->kind, weights->epsilon, table.gain, table.bias};
    p->ops->norm(p->stream, &n, &in, &out);
}

static fv_heads heads_of(fv_matrix m, int first_col, int head_dim)
{
    return (fv_heads){columns(m, first_col, 0).data, m.stride, (size_t)head_dim};
}

static void attend_in_windows(const fv_pass *p, int index, const fv_attention_args *a)
{
    const fv_model *m = p->model;
    const fv_block *b = &m->blocks[index];
    const fv_window_tables *tables = fv_workspace_windows(p->workspace);
    fv_window_args args = {
        .q = heads_of(a->qkv, 0, a->head_dim),
        .k = heads_of(a->qkv, a->out.cols, a->head_dim),
        .v = heads_of(a->qkv, 2 * a->out.cols, a->head_dim),
        .out = heads_of(a->out, 0, a->head_dim),
        .heads = b->heads,
        .head_dim = a->head_dim,
        .scale = a->scale,
        .size = fv_window_size(m),
        .count = m->info.fixed_size ? fv_most_windows(m, p->rows, 0, b->level) : p->windows,
        .slots = tables->slots[b->level][b->reach == FV_SHIFTED_WINDOWS],
    };
    if (m->info.fixed_size) {
        args.padding = tables->padding[index];
        args.bias = tables->bias[index];
        args.bias_heads = b->heads;
        args.constant_bias = true;
    } else {
        args.live = tables->live;
        args.bias = tables->causal_mask;
        args.bias_heads = args.constant_bias = args.bias != NULL;
    }
    p->ops->window_attention(p->stream, &args);
}

/* The promise of uniform rows may change how attention rounds. So the usual segments get it whatever else is
 * in the batch, in a call of their own, and the others never do. */
static void attend(const fv_pass *p, int level, fv_attention_args args)
{
    fv_attention_args usual = args;
    usual.qkv.rows = usual.out.rows = fv_rows_at(p->model, p->usual_rows, level);
    usual.uniform_rows = fv_uniform_rows(p->model, level);
    if (p->usual_rows)
        p->ops->attention(p->stream, p->segments, &usual);
    if (p->usual_rows < p->rows)
        p->ops->attention(p->stream, p->sized, &args);
}

/* ---- The tower ---- */

/* Whether the linear call before block `index` may begin the norm of that block's QKV layer: see
 * fv_linear_args. It may if it writes the block's input, and no norm, reduction or deepstack merger runs in
 * between. */
static bool is_norm_prepared(const fv_model *m, int index)
{
    if (index == 0)
        return !fv_is_text(m) && m->embedding.norm.kind == FV_NORM_NONE;
    bool direct = index < m->depth && m->blocks[index].level == m->blocks[index - 1].level;
    for (int deep = 1; deep < m->merger_count; deep++)
        direct &= m->mergers[deep].after_block != index - 1;
    return direct;
}

/* The `next_layer` of the linear call before block `index`. */
static const fv_linear *fused_qkv(const fv_pass *p, int index)
{
    return is_norm_prepared(p->model, index) ? p->layers[p->model->blocks[index].qkv] : NULL;
}

static void run_embedding(const fv_pass *p)
{
    const fv_embedding *e = &p->model->embedding;
    const fv_matrix x = fv_workspace_residual(p->workspace, p->rows, 0);
    linear(p, e->layer,
           (fv_linear_args){.in = fv_workspace_layer_input(p->workspace, e->layer, p->rows),
                            .out = x,
                            .accumulate = fv_has_table(p->model),
                            .next_layer = fused_qkv(p, 0)});
    if (e->norm.kind != FV_NORM_NONE)
        norm(p, &e->norm, fv_workspace_tables(p->workspace)->first_norm, x, x);
}

static void run_block(const fv_pass *p, int index, fv_matrix x)
{
    const fv_model *m = p->model;
    const fv_block *b = &m->blocks[index];
    const int head_dim = x.cols / b->heads;
    const fv_matrix qkv = fv_workspace_scratch(p->workspace, 0, x.rows, 3 * x.cols);
    const fv_matrix mixed = fv_workspace_scratch(p->workspace, (size_t)x.rows * qkv.stride, x.rows, x.cols);
    const fv_matrix hidden = fv_workspace_layer_input(p->workspace, b->down, x.rows);
    const fv_attention_args attention = {qkv, mixed, head_dim, 1 / sqrtf((float)head_dim), 0};

    linear(p, b->qkv,
           (fv_linear_args){.in = x,
                            .out = qkv,
                            .rope = {fv_workspace_cos_sin(p->workspace), 2 * x.cols, head_dim},
                            .norm_prepared = is_norm_prepared(m, index)});
    if (b->reach == FV_WHOLE_SEGMENT)
        attend(p, b->level, attention);
    else
        attend_in_windows(p, index, &attention);
    linear(p, b->projection,
           (fv_linear_args){.in = mixed, .out = x, .accumulate = true, .next_layer = p->layers[b->up]});
    linear(p, b->up, (fv_linear_args){.in = x, .out = hidden, .norm_prepared = true});
    linear(
        p, b->down,
        (fv_linear_args){.in = hidden, .out = x, .accumulate = true, .next_layer = fused_qkv(p, index + 1)});
}

/* Swin's patch merging, from `level` to the next. */
static void run_reduction(const fv_pass *p, int level)
{
    const int layer = p->model->reductions[level];
    const fv_matrix x = fv_workspace_residual(p->workspace, p->rows, level + 1);
    const fv_gather_args gather = {fv_workspace_residual(p->workspace, p->rows, level),
                                   fv_workspace_layer_input(p->workspace, layer, x.rows),
                                   fv_workspace_windows(p->workspace)->joins[level]};
    p->ops->gather(p->stream, &gather);
    linear(p, layer, (fv_linear_args){.in = gather.out, .out = x});
}

static void run_merger(const fv_pass *p, int index, fv_matrix x)
{
    const fv_model *m = p->model;
    const fv_merger *merger = &m->mergers[index];
    const fv_matrix in = joined(x, fv_merged_patches(m));
    const fv_matrix hidden = fv_workspace_layer_input(p->workspace, merger->down, in.rows);
    const fv_matrix out = columns(fv_matrix_rows(fv_workspace_tokens(p->workspace), 0, in.rows),
                                  index * m->info.dim, m->info.dim);
    linear(p, merger->up, (fv_linear_args){.in = in, .out = hidden});
    linear(p, merger->down, (fv_linear_args){.in = hidden, .out = out});
}

/* Reading leaves the fused-norm promise intact. */
static void offer_state(const fv_pass *p, int state)
{
    if (p->extras.read_state)
        p->extras.read_state(p->extras.context, state);
}

void fv_run_layers(const fv_pass *p)
{
    const fv_model *m = p->model;
    if (!fv_is_text(m))
        run_embedding(p);
    int state = 0;
    for (int i = 0, level = 0, deep = 1; i < m->depth; i++) {
        if (m->blocks[i].level > level)
            run_reduction(p, level++);
        if (!m->states_by_level || state == level)
            offer_state(p, state++);
        const fv_matrix x = fv_workspace_residual(p->workspace, p->rows, level);
        run_block(p, i, x);
        if (deep < m->merger_count && m->mergers[deep].after_block == i)
            run_merger(p, deep++, x);
    }
    offer_state(p, state);

    const fv_matrix x = fv_workspace_residual(p->workspace, p->rows, m->levels - 1);
    if (m->final_norm.kind != FV_NORM_NONE && m->head.pooling != FV_POOL_NORMED_FIRST)
        norm(p, &m->final_norm, fv_workspace_tables(p->workspace)->final_norm, x, x);
    if (m->merger_count)
        run_merger(p, 0, x);
}

/* ---- Heads ---- */

static void run_attention_pool(const fv_pass *p, fv_matrix tokens, const fv_span *spans, fv_matrix pooled)
{
    const fv_head *h = &p->model->head;
    const size_t cols = (size_t)tokens.cols;
    const fv_attention_pool_args attention_pool = {
        .kv = fv_workspace_scratch(p->workspace, 0, tokens.rows, 2 * tokens.cols),
        .out = fv_workspace_scratch(p->workspace, (size_t)tokens.rows * 2 * cols, pooled.rows, tokens.cols),
        .query = fv_workspace_tables(p->workspace)->query,
        .head_dim = fv_head_dim(p->model),
    };
    const fv_matrix hidden = fv_workspace_layer_input(p->workspace, h->down, pooled.rows);
    linear(p, h->kv, (fv_linear_args){.in = tokens, .out = attention_pool.kv});
    p->ops->attention_pool(p->stream, &attention_pool, spans, pooled.rows);
    linear(p, h->out, (fv_linear_args){.in = attention_pool.out, .out = pooled});
    linear(p, h->up, (fv_linear_args){.in = pooled, .out = hidden});
    linear(p, h->down, (fv_linear_args){.in = hidden, .out = pooled, .accumulate = true});
}

/* Neighbours of one size have their first rows a constant stride apart, and so share a call. */
static void pool_first_rows(const fv_pass *p, fv_matrix tokens, const fv_span *spans, fv_matrix pooled)
{
    const fv_model *m = p->model;
    for (int first = 0, end = 0; first < pooled.rows; first = end) {
        while (end < pooled.rows && spans[end].rows == spans[first].rows)
            end++;
        fv_matrix in = fv_matrix_rows(tokens, spans[first].first, end - first);
        in.stride *= (size_t)spans[first].rows;
        const fv_matrix out = fv_matrix_rows(pooled, first, in.rows);
        if (m->head.pooling == FV_POOL_PROJECTED_FIRST)
            linear(p, m->head.out, (fv_linear_args){.in = in, .out = out});
        else
            norm(p, &m->final_norm, fv_workspace_tables(p->workspace)->final_norm, in, out);
    }
}

static void project_last_rows(const fv_pass *p, fv_matrix tokens, fv_matrix pooled)
{
    const int layer = p->model->head.out;
    const fv_gather_args gather = {tokens, fv_workspace_layer_input(p->workspace, layer, pooled.rows),
                                   p->last_rows};
    p->ops->gather(p->stream, &gather);
    linear(p, layer, (fv_linear_args){.in = gather.out, .out = pooled});
}

void fv_run_head(const fv_pass *p, const fv_span *spans, int count)
{
    const fv_model *m = p->model;
    const fv_matrix tokens = fv_workspace_residual(p->workspace, p->rows, 0);
    const fv_matrix pooled = fv_matrix_rows(fv_workspace_pooled(p->workspace), 0, count);
    if (m->head.pooling == FV_POOL_ATTENTION)
        run_attention_pool(p, tokens, spans, pooled);
    else if (m->head.pooling == FV_POOL_PROJECTED_LAST)
        project_last_rows(p, tokens, pooled);
    else
        pool_first_rows(p, tokens, spans, pooled);
}

/* `write_output` can pick and average rows, and so gathers the layer's input. */
void fv_run_classifier(const fv_pass *p, const fv_span *spans, int count, fv_output_job *jobs)
{
    const fv_model *m = p->model;
    const fv_classifier *c = &m->classifier;
    const fv_matrix in = fv_workspace_layer_input(p->workspace, c->layer, count);
    const fv_matrix logits = fv_workspace_logits(p->workspace);
    int32_t *unread = fv_matrix_rows(logits, logits.rows, 1).data; /* a NaN reaches the logits anyway */
    fv_output_job *job = jobs;
    for (int i = 0; i < count; i++) {
        const fv_matrix tokens =
            fv_matrix_rows(fv_workspace_tokens(p->workspace), fv_tokens_of(m, spans[i].first),
                           fv_tokens_of(m, spans[i].rows));
        const fv_matrix patches = fv_matrix_rows(tokens, m->info.prefix, tokens.rows - m->info.prefix);
        const fv_matrix row = fv_matrix_rows(in, i, 1);
        if (c->takes_first)
            *job++ = (fv_output_job){fv_matrix_rows(tokens, 0, 1), .dtype = in.dtype, .out = row.data,
                                     .not_finite = unread};
        if (c->takes_mean)
            *job++ = (fv_output_job){patches, .mean = true, .dtype = in.dtype,
                                     .out = columns(row, in.cols - tokens.cols, tokens.cols).data,
                                     .not_finite = unread};
    }
    p->ops->write_output(p->stream, jobs, (int)(job - jobs));
    linear(p, c->layer, (fv_linear_args){.in = in, .out = fv_matrix_rows(logits, 0, count)});
}
