#ifndef FV_PIPELINE_MEDIA_MODULES_H
#define FV_PIPELINE_MEDIA_MODULES_H

#include "pipeline/media/codec.h"

typedef enum fv_media_module_id {
    FV_MODULE_WEBP,
    FV_MODULE_TIFF,
    FV_MODULE_HEIF,
    FV_MODULE_PNM,
    FV_MODULE_JPEG_2000,
    FV_MODULE_JPEG_XL,
    FV_MODULE_FFMPEG
} fv_media_module_id;

/* Loads a module once. A failure names `format` as what needed it, and the next call tries again. */
fovea_status fv_media_module_get(fv_media_module_id id, const char *format, const fv_media_module **module,
                                 fovea_error *err);

#endif
