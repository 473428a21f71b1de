#include "clients/cli/index/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sodium.h>

#include "base/clock.h"
#include "pipeline/media/kind.h"

enum { ATTEMPTS = 3, TICK_MS = 11, COARSE_TICK_MS = 2000 };

static fv_fate fail(fv_reading *self, const char *action, int error)
{
    const bool own = error == EACCES || error == EPERM || error == ELOOP || error == ENAMETOOLONG;
    fv_error_set(&self->error, FOVEA_BAD_MEDIA, "cannot %s: %s", action, strerror(error));
    return own ? FV_UNUSABLE : FV_POSTPONED;
}

/* A file that goes with its whole folder may have gone with its disk. */
static bool folder_remains(const fv_input *input)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", input->path);
    struct stat info;
    return !stat(dirname(path), &info) && info.st_dev == input->device;
}

/* A second write within one tick of the file system's clock would leave the stamp as it is. */
static void let_the_tick_pass(const fv_stamp *stamp)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const double age_ms = ((double)fv_nanoseconds(now.tv_sec, now.tv_nsec) - (double)stamp->ctime_ns) / 1e6;
    const double tick_ms = stamp->ctime_ns % 1000000000 ? TICK_MS : COARSE_TICK_MS;
    if (age_ms >= 0 && age_ms < tick_ms) {
        const struct timespec rest = fv_timespec(tick_ms - age_ms);
        nanosleep(&rest, NULL);
    }
}

/* Reads on, until the contents have `bytes` or the file ends. */
static fv_fate read_up_to(fv_reading *self, int file, size_t bytes)
{
    const size_t had = self->contents.bytes;
    char *data = realloc((void *)self->contents.data, bytes + 1);
    if (!data)
        return fail(self, "read the file", ENOMEM);
    self->contents.data = data;
    const ssize_t got = fv_read_at(file, data + had, bytes - had, (off_t)had);
    if (got < 0)
        return fail(self, "read the file", errno);
    self->contents.bytes += (size_t)got;
    return FV_READ;
}

static fv_fate read_once(fv_reading *self, int file, uint64_t limit, bool media_only)
{
    const size_t size = (size_t)self->stamp.size;
    self->contents.bytes = 0;
    let_the_tick_pass(&self->stamp);
    const fv_fate fate = read_up_to(self, file, FV_MIN(size, FV_MEDIA_HEAD_BYTES));
    if (fate != FV_READ)
        return fate;
    if (media_only && fv_recognise_media(self->contents.data, self->contents.bytes, &self->error) != FOVEA_OK)
        return FV_OTHER_KIND;
    if (size <= limit)
        return read_up_to(self, file, size);
    fv_error_set(&self->error, FOVEA_TOO_LARGE, "the file has %zu bytes: the limit is %" PRIu64, size, limit);
    return FV_REFUSED;
}

static fv_fate refuse_irregular(fv_reading *self)
{
    fv_error_set(&self->error, FOVEA_BAD_MEDIA, "not a regular file");
    return FV_UNUSABLE;
}

static fv_fate read_steadily(fv_reading *self, int file, uint64_t limit, bool media_only)
{
    fv_fate fate = FV_READ;
    for (int attempt = 0; attempt <= ATTEMPTS; attempt++) {
        struct stat info;
        if (fstat(file, &info))
            return fail(self, "read the file", errno);
        if (!S_ISREG(info.st_mode))
            return refuse_irregular(self);
        const fv_stamp stamp = fv_stamp_of(&info);
        if (attempt && fv_stamps_equal(&stamp, &self->stamp))
            return fate;
        self->stamp = stamp;
        if (attempt < ATTEMPTS)
            fate = read_once(self, file, limit, media_only);
    }
    fv_error_set(&self->error, FOVEA_BUSY, "the file is still being written");
    return FV_UNUSABLE;
}

static fv_fate read_input(fv_reading *self, const fv_input *input, uint64_t limit, bool media_only)
{
    if (input->error) {
        const fv_fate fate = fail(self, "open it", input->error);
        return input->error == ENOENT || input->error == ENOTDIR ? FV_UNUSABLE : fate; /* a link to nowhere */
    }
    if (!input->regular)
        return refuse_irregular(self);
    const int file = open(input->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* it may have become a pipe */
    if (file < 0) {
        const int error = errno;
        return error == ENOENT && folder_remains(input) ? FV_VANISHED : fail(self, "open the file", error);
    }
    const fv_fate fate = read_steadily(self, file, limit, media_only);
    close(file);
    return fate;
}

void fv_read_for_index(const fv_input *file, uint64_t limit, bool media_only, fv_reading *reading)
{
    *reading = (fv_reading){0};
    reading->fate = read_input(reading, file, limit, media_only);
    if (reading->fate == FV_READ) {
        crypto_generichash(reading->hash, FV_HASH_BYTES, reading->contents.data, reading->contents.bytes,
                           NULL, 0);
    } else {
        free((void *)reading->contents.data);
        reading->contents = (fovea_file){0};
    }
}
