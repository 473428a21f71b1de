/* How public structs grow without breaking programs that were built against another release's headers.
 *
 * A function that takes a struct is an inline wrapper in its header. It passes `sizeof` of the struct, as the
 * caller's compiler saw it, to the exported function NAME_sized. The library copies the struct to one of its
 * own size, where the fields that the caller did not know are zero, which asks for their defaults.
 *
 * So a new field goes at the end of its struct, and zero must mean what the library did before. It may not
 * lie in an earlier release's tail padding, which callers need not have cleared; such padding is a named
 * member.
 *
 * Release 0.1.0 passed no sizes. Its symbols remain, in each library's released.c, and supply its sizes.
 * That file must not call the inline wrappers: a compiler that emitted one would define its name twice. */
#ifndef FV_BASE_ABI_H
#define FV_BASE_ABI_H

#include "base/error.h"

/* Exports a function under the name that its inline wrapper has in the header. */
#define FV_RELEASED_SYMBOL(name) __asm__(#name)

/* The size that a struct had while `last` was its last member. */
#define FV_SIZE_THROUGH(type, last) \
    FV_ROUND_UP(offsetof(type, last) + sizeof(((type *)0)->last), _Alignof(type))

/* Copies a caller's struct into the library's. Fails if the caller's is larger and sets a field that this
 * release does not know, since ignoring an option would give a wrong result. */
fovea_status fv_import_struct(void *ours, size_t our_size, const void *theirs, size_t their_size,
                              const char *type, fovea_error *err);

/* Copies the library's struct into a caller's, and zeroes what the library does not know. */
void fv_export_struct(void *theirs, size_t their_size, const void *ours, size_t our_size);

#endif
