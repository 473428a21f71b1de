/* The table of module "webp". */
#include "base/module.h"
#include "pipeline/media/webp/animation.h"
#include "pipeline/media/webp/still.h"

static const fv_media_module module = {.picture = &fv_webp_codec, .video = &fv_webp_animation_codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
