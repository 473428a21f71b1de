/* NVIDIA's libraries are large, and often not needed, so they are loaded by hand on first use. */
#ifndef FV_KERNELS_CUDA_RUNTIME_VENDOR_H
#define FV_KERNELS_CUDA_RUNTIME_VENDOR_H

#include "base/error.h"

/* With a list macro of function names, these make a struct of pointers and the names to fill it from. */
#define FV_VENDOR_POINTER(name) __typeof__(name) *(name);
#define FV_VENDOR_NAME(name) #name,

/* Loads libNAME of our CUDA release, for good, and fills `pointers`. `functions` ends with null. */
fovea_status fv_vendor_load(const char *name, const char *const *functions, void *pointers, fovea_error *err);

#endif
