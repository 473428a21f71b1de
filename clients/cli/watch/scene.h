/* How far a source's picture has moved from the one that was last reported. */
#ifndef FV_CLI_WATCH_SCENE_H
#define FV_CLI_WATCH_SCENE_H

#include <fovea/client.h>

#include "base/error.h"

typedef struct fv_floats {
    float *at;
    size_t count;
} fv_floats;

/* Starts zeroed. */
typedef struct fv_scene {
    fv_floats reported, latest;
} fv_scene;

/* Sets *change to one minus the cosine between the array and the reported one. It is NAN if there is none of
 * that size. */
fovea_status fv_scene_compare(fv_scene *scene, const fovea_array *array, double *change, fovea_error *err);
/* Makes the array that was last compared the reported one. */
void fv_scene_advance(fv_scene *scene);
void fv_scene_free(fv_scene *scene);

#endif
