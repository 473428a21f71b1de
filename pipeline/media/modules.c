#include "pipeline/media/modules.h"

#include <stdatomic.h>

#include "base/module.h"
#include "pipeline/media/kind.h"

static const char *const names[] = {
    [FV_MODULE_WEBP] = "webp",     [FV_MODULE_TIFF] = "tiff",          [FV_MODULE_HEIF] = "heif",
    [FV_MODULE_PNM] = "pnm",       [FV_MODULE_JPEG_2000] = "jpeg2000", [FV_MODULE_JPEG_XL] = "jpegxl",
    [FV_MODULE_FFMPEG] = "ffmpeg",
};

/* Threads that race to load a module all get the same table. */
static const void *_Atomic tables[FV_COUNT(names)];

fovea_status fv_media_module_get(fv_media_module_id id, const char *format, const fv_media_module **module,
                                 fovea_error *err)
{
    const void *table = atomic_load(&tables[id]);
    if (!table) {
        fovea_error cause;
        const fovea_status status = fv_module_load(names[id], FV_MEDIA_MODULE_VERSION, &table, &cause);
        if (status != FOVEA_OK)
            return fv_fail(err, status, FV_SAYS_NO_MODULE "%s: %s", format, cause.message);
        atomic_store(&tables[id], table);
    }
    *module = table;
    return FOVEA_OK;
}
