#include "pipeline/engine/measure/losses.h"

#include <stdio.h>
#include <stdlib.h>

void fv_start_layer_losses(fovea_engine *engine)
{
    fv_scheduler_borrow_encoder(engine->device->scheduler);
    fv_tower_start_losses(fv_encoder_tower(engine->device->encoder, &engine->settings.vision_tower));
    fv_scheduler_return_encoder(engine->device->scheduler);
}

int fv_read_layer_losses(fovea_engine *engine, fovea_layer_loss *losses, int room)
{
    fv_layer_loss *found = calloc((size_t)FV_MAX(room, 1), sizeof *found);
    if (!found)
        return -1;
    fv_scheduler_borrow_encoder(engine->device->scheduler);
    const int count = fv_tower_losses(
        fv_encoder_tower(engine->device->encoder, &engine->settings.vision_tower), found, room);
    fv_scheduler_return_encoder(engine->device->scheduler);
    for (int i = 0; i < FV_MIN(count, room); i++) {
        snprintf(losses[i].name, sizeof losses[i].name, "%s", found[i].name);
        losses[i].error = found[i].error;
    }
    free(found);
    return count;
}
