/* NVIDIA's libraries are large, and often not needed, so they are loaded with dlopen on first use. */
#ifndef FV_KERNELS_CUDA_RUNTIME_VENDOR_H
#define FV_KERNELS_CUDA_RUNTIME_VENDOR_H

#include "base/error.h"

/* Applied to a list of function names, these declare a struct's pointers, and the names to fill them from. */
#define FV_VENDOR_POINTER(name) __typeof__(name) *(name);
#define FV_VENDOR_NAME(name) #name,

/* Loads the libNAME that belongs to our CUDA release, and never unloads it. `pointers` gets the address of
 * each of `functions`, a list that ends with null. */
fovea_status fv_vendor_load(const char *name, const char *const *functions, void *pointers, fovea_error *err);

#endif
