/* An anonymous file, mapped into memory, that can be given to another process and cannot shrink. */
#ifndef FV_SERVER_SHM_MEMFILE_H
#define FV_SERVER_SHM_MEMFILE_H

#include "base/common.h"

typedef struct fv_memfile {
    int fd; /* -1 if there is no file */
    unsigned char *data;
    size_t size;
} fv_memfile;

/* Creates a file of `bytes` zeros, with all its pages in memory. On failure, `fd` is -1. */
bool fv_memfile_open(fv_memfile *file, size_t bytes);
void fv_memfile_close(fv_memfile *file);

/* Enlarges the file, which may move `data`. This is quick, because the new pages are only allocated when they
 * are first written. */
bool fv_memfile_grow(fv_memfile *file, size_t size);
/* Brings in the pages from `offset` on without changing them, so another thread may be writing there. */
void fv_memfile_populate(const fv_memfile *file, size_t offset);

#endif
