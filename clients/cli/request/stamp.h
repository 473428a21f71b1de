/* What stat says of a file. While that stays the same, so do the contents. */
#ifndef FV_CLI_STAMP_H
#define FV_CLI_STAMP_H

#include <sys/stat.h>
#include <sys/types.h>

#include "base/common.h"

/* A program can put back the modification time, but not the change time. */
typedef struct fv_stamp {
    int64_t size, mtime_ns, ctime_ns, inode;
} fv_stamp;

static inline int64_t fv_nanoseconds(int64_t seconds, int64_t more)
{
    return (int64_t)((uint64_t)seconds * 1000000000 + (uint64_t)more); /* a time after 2262 wraps */
}

static inline fv_stamp fv_stamp_of(const struct stat *info)
{
    return (fv_stamp){info->st_size, fv_nanoseconds(info->st_mtim.tv_sec, info->st_mtim.tv_nsec),
                      fv_nanoseconds(info->st_ctim.tv_sec, info->st_ctim.tv_nsec), (int64_t)info->st_ino};
}

/* FAT and many network file systems count in hundredths of a second or worse. They also number their files
 * anew at each mount. */
static inline bool fv_stamp_is_coarse(const fv_stamp *stamp)
{
    return stamp->ctime_ns % 10000000 == 0;
}

static inline bool fv_stamps_equal(const fv_stamp *a, const fv_stamp *b)
{
    return a->size == b->size && a->mtime_ns == b->mtime_ns && a->ctime_ns == b->ctime_ns &&
           (a->inode == b->inode || fv_stamp_is_coarse(a));
}

#endif
