#include "base/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The file that this code was linked into: bin/PROGRAM or lib/LIBRARY. */
static bool own_path(char path[PATH_MAX])
{
    static const char anchor;
    Dl_info info;
    struct link_map *map;
    const bool library = dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    return realpath(library ? map->l_name : "/proc/self/exe", path);
}

/* Whether the loader failed for lack of descriptors or memory, and so may succeed later. It tells only in
 * words, and leaves errno undefined. */
static bool is_shortage(const char *reason)
{
    return strstr(reason, strerror(EMFILE)) || strstr(reason, strerror(ENFILE)) ||
           strstr(reason, strerror(ENOMEM)) || strstr(reason, "failed to map") ||
           strstr(reason, "cannot map");
}

fovea_status fv_module_load(const char *name, int version, const void **table, fovea_error *err)
{
    char own[PATH_MAX], path[PATH_MAX + 64];
    if (!own_path(own))
        return fv_fail(err, FOVEA_INTERNAL, "cannot locate fovea's own files to load the %s module", name);
    snprintf(path, sizeof path, "%s/lib/fovea/%s.so", dirname(dirname(own)), name);

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *reason = dlerror();
        if (is_shortage(reason))
            return fv_fail(err, FOVEA_INTERNAL, "the %s module cannot be loaded now: %s", name, reason);
        return fv_fail(err, FOVEA_UNSUPPORTED, "the %s module is not available: %s", name, reason);
    }
    const fv_module_entry *entry = dlsym(library, "fovea_module");
    if (!entry || entry->version != version) {
        dlclose(library);
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s is from another release: expected interface version %d",
                       path, version);
    }
    *table = entry->table;
    return FOVEA_OK;
}
