#include "pipeline/engine/schedule/shares.h"

#include <math.h>
#include <stdlib.h>

enum {
    EXPECTED_BATCHES = 2, /* of others, within which a tower's clients should have sent more */
    LAG_BATCHES = 2,      /* the largest claim that can be saved up, in full batches of whoever runs */
    TURN_MS = 100,        /* a GPU's full batch mostly takes less, and a CPU gains little from more */
};

/* Of a model, or of a tower within its model. */
typedef struct share {
    double used_ms;          /* as measured */
    double charged_ms;       /* as estimated, for the batches in flight */
    int64_t segments;        /* that have not ended */
    uint64_t expected_until; /* a count of the device's batches */
} share;

struct fv_shares {
    const fv_device_settings *settings;
    uint64_t batches;
    share models[FV_MODELS_HIGH], towers[FV_MAX_TOWERS];
    double ms_per_row[FV_MAX_TOWERS];
};

fv_shares *fv_shares_create(const fv_device_settings *settings)
{
    fv_shares *shares = calloc(1, sizeof *shares);
    if (shares)
        shares->settings = settings;
    return shares;
}

void fv_shares_destroy(fv_shares *shares)
{
    free(shares);
}

/* ---- Whose turn it is ---- */

void fv_shares_count_segment(fv_shares *shares, const fv_tower_settings *tower, int change)
{
    shares->models[tower->model_index].segments += change;
    shares->towers[tower->index].segments += change;
}

static bool is_expected(const fv_shares *shares, const share *s)
{
    return s->segments || shares->batches < s->expected_until;
}

static bool has_had_less(const fv_shares *shares, const fv_tower_settings *a, const fv_tower_settings *b)
{
    const bool same_model = a->model_index == b->model_index;
    const share *of_a = same_model ? &shares->towers[a->index] : &shares->models[a->model_index];
    const share *of_b = same_model ? &shares->towers[b->index] : &shares->models[b->model_index];
    return of_a->used_ms + of_a->charged_ms < of_b->used_ms + of_b->charged_ms;
}

bool fv_shares_prefer(const fv_shares *shares, const fv_job_segment *a, const fv_job_segment *b)
{
    if (a->job->request.priority != b->job->request.priority)
        return a->job->request.priority > b->job->request.priority;
    return has_had_less(shares, a->tower, b->tower);
}

bool fv_shares_is_out_of_turn(const fv_shares *shares, const fv_tower_settings *tower)
{
    for (int i = 0; i < shares->settings->tower_count; i++)
        if (is_expected(shares, &shares->towers[i]) &&
            has_had_less(shares, shares->settings->towers[i], tower))
            return true;
    return false;
}

int fv_shares_batch_patches(const fv_shares *shares, const fv_tower_settings *tower)
{
    if (fv_shares_is_out_of_turn(shares, tower))
        return tower->short_patches;
    const double ms_per_row = shares->ms_per_row[tower->index];
    for (int i = 0; i < shares->settings->tower_count; i++)
        if (i != tower->index && is_expected(shares, &shares->towers[i]) &&
            ms_per_row * tower->capacity.patches > TURN_MS)
            return FV_MAX((int)(TURN_MS / ms_per_row), tower->short_patches);
    return tower->capacity.patches;
}

/* ---- Charging ---- */

void fv_shares_charge(fv_shares *shares, fv_batch *batch)
{
    const fv_tower_settings *tower = batch->tower;
    share *of_model = &shares->models[tower->model_index], *of_tower = &shares->towers[tower->index];
    batch->charged_ms = batch->usage.rows * shares->ms_per_row[tower->index];
    of_model->charged_ms += batch->charged_ms;
    of_tower->charged_ms += batch->charged_ms;
    of_model->expected_until = of_tower->expected_until = ++shares->batches + EXPECTED_BATCHES;
}

/* Only measured time counts here, since a wrong estimate could not be taken back. */
static void limit_claim(const fv_shares *shares, share *other, const share *ran, double lag_ms)
{
    other->used_ms = fmax(other->used_ms, ran->used_ms - (is_expected(shares, other) ? lag_ms : 0));
}

static void settle(share *s, const fv_batch *batch, double ms)
{
    s->charged_ms -= batch->charged_ms;
    s->used_ms += ms;
}

void fv_shares_settle(fv_shares *shares, const fv_batch *batch, double ms)
{
    const fv_tower_settings *tower = batch->tower;
    double *ms_per_row = &shares->ms_per_row[tower->index];
    if (ms > 0 && (*ms_per_row == 0 || ms / batch->usage.rows < *ms_per_row))
        *ms_per_row = ms / batch->usage.rows;

    share *of_model = &shares->models[tower->model_index], *of_tower = &shares->towers[tower->index];
    settle(of_model, batch, ms);
    settle(of_tower, batch, ms);
    const double lag_ms = LAG_BATCHES * fmax(*ms_per_row * tower->capacity.patches, ms);
    for (int i = 0; i < shares->settings->tower_count; i++) {
        const int model = shares->settings->towers[i]->model_index;
        if (model == tower->model_index)
            limit_claim(shares, &shares->towers[i], of_tower, lag_ms);
        else
            limit_claim(shares, &shares->models[model], of_model, lag_ms);
    }
}

void fv_shares_clear(fv_shares *shares)
{
    for (int i = 0; i < shares->settings->tower_count; i++) {
        share *of_model = &shares->models[shares->settings->towers[i]->model_index],
              *of_tower = &shares->towers[i];
        of_model->used_ms = of_tower->used_ms = 0;
        of_model->expected_until = of_tower->expected_until = 0;
    }
}

double fv_shares_ms_per_row(const fv_shares *shares, const fv_tower_settings *tower)
{
    return shares->ms_per_row[tower->index];
}

void fv_shares_set_ms_per_row(fv_shares *shares, const fv_tower_settings *tower, double ms)
{
    shares->ms_per_row[tower->index] = ms;
}
