#include "base/module.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

/* The file that this code was linked into: bin/PROGRAM or lib/LIBRARY. */
static bool own_path(char path[PATH_MAX])
{
    static const char anchor;
    Dl_info info;
    struct link_map *map;
    const bool library = dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    return realpath(library ? map->l_name : "/proc/self/exe", path);
}

fovea_status fv_module_load(const char *name, int version, const void **table, fovea_error *err)
{
    char own[PATH_MAX], path[PATH_MAX + 64];
    if (!own_path(own))
        return fv_fail(err, FOVEA_INTERNAL, "cannot locate fovea's own files to load the %s module", name);
    snprintf(path, sizeof path, "%s/lib/fovea/%s.so", dirname(dirname(own)), name);

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fv_fail(err, FOVEA_UNSUPPORTED, "the %s module is not available: %s", name, dlerror());
    const fv_module_entry *entry = dlsym(library, "fovea_module");
    if (!entry || entry->version != version) {
        dlclose(library);
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s is from another release: expected interface version %d",
                       path, version);
    }
    *table = entry->table;
    return FOVEA_OK;
}
