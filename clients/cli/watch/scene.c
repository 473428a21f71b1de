#include "clients/cli/watch/scene.h"

#include <math.h>
#include <stdlib.h>

#include "clients/cli/output/json_lines.h"

fovea_status fv_scene_compare(fv_scene *scene, const fovea_array *array, double *change, fovea_error *err)
{
    free(scene->latest.at);
    if (!(scene->latest.at = fv_array_floats(array, &scene->latest.count)))
        return fv_fail_memory(err);
    *change = NAN;
    if (scene->latest.count != scene->reported.count)
        return FOVEA_OK;
    double product = 0, then_squared = 0, now_squared = 0;
    for (size_t i = 0; i < scene->latest.count; i++) {
        const double then = scene->reported.at[i], now = scene->latest.at[i];
        product += then * now;
        then_squared += then * then;
        now_squared += now * now;
    }
    *change = 1 - product / sqrt(then_squared * now_squared);
    return FOVEA_OK;
}

void fv_scene_advance(fv_scene *scene)
{
    free(scene->reported.at);
    *scene = (fv_scene){.reported = scene->latest};
}

void fv_scene_free(fv_scene *scene)
{
    free(scene->reported.at);
    free(scene->latest.at);
}
