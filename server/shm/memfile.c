#include "server/shm/memfile.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

/* Pages are populated in steps, because the kernel meanwhile holds a lock that every mmap in the process
 * needs. */
enum { STEP_BYTES = 1 << 20 };

bool fv_memfile_open(fv_memfile *file, size_t bytes)
{
    /* A client that could shrink the file would turn the engine's writes into SIGBUS. */
    *file = (fv_memfile){.fd = memfd_create("fovea-replies", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (file->fd < 0 || fcntl(file->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
        fchmod(file->fd, 0600) != 0 || (bytes && !fv_memfile_grow(file, bytes))) {
        fv_memfile_close(file);
        return false;
    }
    fv_memfile_populate(file, 0);
    if (bytes)
        memset(file->data, 0, bytes); /* for kernels that cannot populate */
    return true;
}

void fv_memfile_close(fv_memfile *file)
{
    if (file->data)
        munmap(file->data, file->size);
    if (file->fd >= 0)
        close(file->fd);
    *file = (fv_memfile){.fd = -1};
}

bool fv_memfile_grow(fv_memfile *file, size_t size)
{
    /* Without overcommit, a page that is refused at its first write raises SIGBUS, so all are allocated now.
     */
    const size_t from = fv_host_overcommits() ? size - 1 : file->size;
    if (fallocate(file->fd, 0, (off_t)from, (off_t)(size - from)) != 0)
        return false;
    void *data = file->data ? mremap(file->data, file->size, size, MREMAP_MAYMOVE)
                            : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (data == MAP_FAILED)
        return false;
    file->data = data;
    file->size = size;
    return true;
}

void fv_memfile_populate(const fv_memfile *file, size_t offset)
{
    for (; offset < file->size; offset += STEP_BYTES) {
        const size_t bytes = FV_MIN(file->size - offset, STEP_BYTES);
        if (madvise(file->data + offset, bytes, MADV_POPULATE_WRITE) != 0)
            fallocate(file->fd, 0, (off_t)offset, (off_t)bytes);
    }
}
