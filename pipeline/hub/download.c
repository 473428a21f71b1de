/* A download goes into a draft, blobs/ETAG.fovea-RANDOM.incomplete, which no other process ever writes. The
 * lock only saves bandwidth: on Lustre, GPFS and some NFS mounts, every caller gets it at once.
 *
 * To resume, a process copies the longest earlier draft into its own, and unlinks them all. It cannot know
 * whether their writers still live. One that does finds its draft's name gone, and makes a new draft. */
#include "pipeline/hub/download.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

typedef struct download {
    const fv_blob *blob;
    fv_extract content; /* the blob's extract, or one range for the whole file */
    fovea_progress_fn *progress;
    void *user;

    fv_path path, draft;
    int fd; /* of the draft */
    uint64_t held;
} download;

static fovea_status append(download *d, const void *data, size_t bytes, fovea_error *err)
{
    for (const uint8_t *next = data, *end = next + bytes; next < end;) {
        const ssize_t written = write(d->fd, next, (size_t)(end - next));
        if (written < 0)
            return fv_fail_file("write", d->draft.text, err);
        d->held += (uint64_t)written;
        next += written;
    }
    return FOVEA_OK;
}

/* Unlinks the earlier drafts, and returns a descriptor of the longest, or -1. Release 0.1.0 let all processes
 * append to one ETAG.incomplete, which is worth resuming only if a hash will judge the result. */
static int take_earlier_drafts(const download *d)
{
    const char *etag = d->blob->name;
    const fv_path ours = fv_path_of("%s.fovea-*.incomplete", etag),
                  shared = fv_path_of("%s.incomplete", etag);
    DIR *blobs = opendir(fv_blob_path(d->blob->into, "").text);
    if (!blobs)
        return -1;
    int longest = -1;
    off_t most = 0;
    for (const struct dirent *entry; (entry = readdir(blobs));) {
        const bool is_shared = !strcmp(entry->d_name, shared.text);
        if (!is_shared && fnmatch(ours.text, entry->d_name, 0) != 0)
            continue;
        struct stat draft;
        if (!(is_shared && d->blob->extract) && fstatat(dirfd(blobs), entry->d_name, &draft, 0) == 0 &&
            draft.st_size > most && (uint64_t)draft.st_size <= d->content.bytes) {
            if (longest >= 0)
                close(longest);
            longest = openat(dirfd(blobs), entry->d_name, O_RDONLY | O_CLOEXEC);
            most = draft.st_size;
        }
        unlinkat(dirfd(blobs), entry->d_name, 0);
    }
    closedir(blobs);
    return longest;
}

/* Whatever cannot be read is fetched instead. So is an extract from the first page that ends in zeros: that
 * may be a hole, left by a crash or by another host's cache, and no hash would reveal it. */
static fovea_status copy_from(download *d, int earlier, fovea_error *err)
{
    static const uint8_t zeros[8];
    uint8_t page[PAGE_BYTES];
    for (ssize_t got; (got = pread(earlier, page, sizeof page, (off_t)d->held)) > 0;) {
        const size_t tail = FV_MIN((size_t)got, sizeof zeros);
        if (d->blob->extract && !memcmp(page + got - tail, zeros, tail))
            break;
        FV_TRY(append(d, page, (size_t)got, err));
    }
    return FOVEA_OK;
}

static fovea_status receive(void *user, const void *data, size_t bytes, fovea_error *err)
{
    download *d = user;
    FV_TRY(append(d, data, bytes, err));
    if (d->progress)
        d->progress(d->user, d->blob->file->name, d->held, d->content.bytes);
    return FOVEA_OK;
}

static fovea_status fetch_rest(download *d, fovea_error *err)
{
    const fv_extract *content = &d->content;
    uint64_t end = content->header_bytes; /* where the current range ends in the blob */
    if (d->held < end)
        FV_TRY(receive(d, content->header + d->held, end - d->held, err));
    for (size_t i = 0; i < content->span_count; i++) {
        const fv_byte_range span = content->spans[i];
        end += span.end - span.begin;
        if (d->held < end) {
            const fv_byte_range rest = {span.end - (end - d->held), span.end};
            FV_TRY(fv_remote_read(d->blob->remote, d->blob->file, rest, receive, d, err));
        }
    }
    return fsync(d->fd) == 0 ? FOVEA_OK : fv_fail_file("write", d->draft.text, err);
}

/* Begins a new draft with the bytes of the one that is open, if any. */
static fovea_status open_draft(download *d, fovea_error *err)
{
    const int earlier = d->fd;
    d->held = 0;
    d->draft = fv_path_of("%s.fovea-%s.incomplete", d->path.text, fv_unique_name().text);
    d->fd = open(d->draft.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    fovea_status status = d->fd >= 0 ? FOVEA_OK : fv_fail_file("create", d->draft.text, err);
    if (earlier < 0)
        return status;
    if (status == FOVEA_OK)
        status = copy_from(d, earlier, err);
    close(earlier);
    return status;
}

static bool was_taken(const download *d)
{
    return access(d->draft.text, F_OK) != 0 && errno == ENOENT;
}

/* Sets *again if a new draft may succeed. A draft that is merely unfinished stays, for a later run. */
static fovea_status try_draft(download *d, bool *again, fovea_error *err)
{
    FV_TRY(open_draft(d, err));
    const bool resumed = d->held > 0;
    fovea_status status = fetch_rest(d, err);
    if (status == FOVEA_OK && (status = fv_verify_new(d->blob, d->draft.text, err)) != FOVEA_OK &&
        !was_taken(d)) {
        unlink(d->draft.text);
        close(d->fd);
        d->fd = -1;
        *again = resumed; /* the damage may be in what an earlier run downloaded */
        return status;
    }
    if (status == FOVEA_OK && rename(d->draft.text, d->path.text) != 0)
        status = fv_fail_file("write", d->path.text, err);
    *again = status != FOVEA_OK && was_taken(d);
    return status;
}

/* Each process takes drafts only once, so the loop ends. */
static fovea_status fetch_blob(download *d, fovea_error *err)
{
    bool intact;
    FV_TRY(fv_verify_old(d->blob, d->path.text, &intact, err));
    if (intact)
        return FOVEA_OK;
    FV_TRY(fv_make_parents(d->path.text, err));
    d->fd = take_earlier_drafts(d);
    fovea_status status;
    bool again;
    do {
        again = false;
        status = try_draft(d, &again, err);
    } while (again);
    if (d->fd >= 0)
        close(d->fd);
    return status;
}

fovea_status fv_download(const fv_blob *blob, const char *commit, fovea_progress_fn *progress, void *user,
                         fovea_error *err)
{
    const fv_remote_file *file = blob->file;
    const fv_path path = fv_path_of("%s/%s.lock", blob->into->locks.text, blob->name);
    FV_TRY(fv_make_parents(path.text, err));
    const int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        return fv_fail_file("create", path.text, err);
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
        continue;

    fv_byte_range everything = {0, file->bytes};
    const fv_extract whole = {.spans = &everything, .span_count = 1, .bytes = file->bytes};
    download d = {.blob = blob,
                  .content = blob->extract ? *blob->extract : whole,
                  .progress = progress,
                  .user = user,
                  .path = fv_blob_path(blob->into, blob->name)};
    fovea_status status = fetch_blob(&d, err);
    if (status == FOVEA_OK)
        status = fv_link_blob(blob->into, commit, blob->link, blob->name, err);
    close(lock);
    return status;
}
