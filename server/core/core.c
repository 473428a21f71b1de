#include "server/core/core.h"

#include <stdlib.h>

struct fv_core {
    fv_core_setup setup;
    fv_admission *admission;
    fv_answers *answers;
    fv_requests *requests;
};

/* ---- For transports ---- */

fv_client *fv_core_add_client(fv_core *core)
{
    return fv_client_create(core->requests);
}

fv_admission *fv_core_admission(const fv_core *core)
{
    return core->admission;
}

fv_refusal fv_core_refusal(fv_core *core, const fovea_error *error)
{
    return fv_answers_refusal(core->answers, error);
}

fovea_status fv_core_facts(const fv_core *core, const char *model, fv_server_facts *facts, fovea_error *err)
{
    const fv_core_setup *setup = &core->setup;
    const fv_served_model *found;
    FV_TRY(fv_models_find(setup->models, model, &found, err));
    *facts = (fv_server_facts){.models = setup->models,
                               .model = found->info,
                               .config = setup->config,
                               .queued_patches = fv_models_queued_patches(setup->models),
                               .shm_socket = setup->shm_socket,
                               .draining = fv_admission_is_draining(core->admission)};
    return FOVEA_OK;
}

/* ---- The core as a whole ---- */

fovea_status fv_core_open(const fv_core_setup *setup, fv_core **core, fovea_error *err)
{
    fv_core *self = *core = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->setup = *setup;
    self->admission = fv_admission_create(setup->config);
    self->answers = fv_answers_create(setup->models, self->admission, setup->metrics);
    self->requests = fv_requests_create(&(fv_request_services){
        .models = setup->models,
        .mailbox = setup->mailbox,
        .workers = setup->workers,
        .long_workers = setup->long_workers,
        .admission = self->admission,
        .store = setup->store,
        .answers = self->answers,
        .metrics = setup->metrics,
    });
    return self->admission && self->answers && self->requests ? FOVEA_OK : fv_fail_memory(err);
}

void fv_core_close(fv_core *core)
{
    if (!core)
        return;
    fv_requests_free(core->requests);
    fv_answers_free(core->answers);
    fv_admission_free(core->admission);
    free(core);
}

size_t fv_core_admitted(const fv_core *core)
{
    return fv_admission_requests(core->admission);
}

void fv_core_update_gauges(const fv_core *core)
{
    fv_metrics *metrics = core->setup.metrics;
    metrics->cache_bytes = fv_array_store_cache_bytes(core->setup.store);
    metrics->admitted = fv_admission_requests(core->admission);
    metrics->queue_bytes = fv_admission_bytes(core->admission);
}

double fv_core_expire(fv_core *core)
{
    return fv_requests_expire(core->requests);
}

double fv_core_last_ended_ms(const fv_core *core)
{
    return fv_requests_last_ended_ms(core->requests);
}

bool fv_core_take_shortage(fv_core *core)
{
    return fv_admission_take_shortage(core->admission);
}

void fv_core_start_draining(fv_core *core)
{
    fv_admission_start_draining(core->admission);
}

void fv_core_abandon(fv_core *core, const fovea_error *why)
{
    fv_requests_abandon(core->requests, why);
}
