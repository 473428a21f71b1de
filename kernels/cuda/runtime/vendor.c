#include "kernels/cuda/runtime/vendor.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

fovea_status fv_vendor_load(const char *name, const char *const *functions, void *pointers, fovea_error *err)
{
    static const char *const folders[] = {"", "/usr/local/cuda/lib64/"};
    char file[128];
    void *library = NULL;
    for (size_t i = 0; i < FV_COUNT(folders) && !library; i++) {
        snprintf(file, sizeof file, "%slib%s.so.%d", folders[i], name, CUDART_VERSION / 1000);
        library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    }
    if (!library)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s must be on the library path: %s", name, dlerror());

    for (void **pointer = pointers; *functions; functions++, pointer++) {
        *pointer = dlsym(library, *functions);
        if (!*pointer)
            return fv_fail(err, FOVEA_UNSUPPORTED, "%s lacks the function %s", file, *functions);
    }
    return FOVEA_OK;
}
