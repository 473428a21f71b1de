/* Modules hold what needs large or optional libraries, so that fovea starts without them, and starts fast. */
#ifndef FV_BASE_MODULE_H
#define FV_BASE_MODULE_H

#include "base/error.h"

FV_BEGIN_C

/* A module's one exported symbol. `version` is that of the interface which `table` implements. */
typedef struct fv_module_entry {
    int version;
    const void *table;
} fv_module_entry;

#define FV_MODULE(version, table) FOVEA_API const fv_module_entry fovea_module = {version, table}

/* Loads NAME.so from lib/fovea, found relative to the running program or library. It stays loaded.
 * Fails with FOVEA_UNSUPPORTED, and the loader's reason, if it or a library it needs is missing, and with
 * FOVEA_INTERNAL if the process is short of descriptors or memory. */
fovea_status fv_module_load(const char *name, int version, const void **table, fovea_error *err);

FV_END_C
#endif
