#include "pipeline/hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHA256_DIGITS = 2 * crypto_hash_sha256_BYTES };

typedef struct download {
    const fv_download_order *order;
    fv_extract content; /* the order's extract, or one range for the whole file */

    fv_path partial;
    int fd; /* appends to `partial` */
    uint64_t held;
    crypto_hash_sha256_state hash; /* of the bytes held */
} download;

static void account(download *d, const void *data, size_t bytes)
{
    if (!d->order->extract)
        crypto_hash_sha256_update(&d->hash, data, bytes);
    d->held += bytes;
}

static fovea_status start_over(download *d, fovea_error *err)
{
    d->held = 0;
    crypto_hash_sha256_init(&d->hash);
    return ftruncate(d->fd, 0) == 0 ? FOVEA_OK : fv_fail_file("truncate", d->partial.text, err);
}

static fovea_status take_stock(download *d, fovea_error *err)
{
    crypto_hash_sha256_init(&d->hash);
    uint8_t block[1 << 16];
    ssize_t got;
    while ((got = read(d->fd, block, sizeof block)) > 0)
        account(d, block, (size_t)got);
    if (got < 0)
        return fv_fail_file("read", d->partial.text, err);
    return d->held > d->content.bytes ? start_over(d, err) : FOVEA_OK;
}

static fovea_status receive(void *user, const void *data, size_t bytes, fovea_error *err)
{
    download *d = user;
    for (const uint8_t *next = data, *end = next + bytes; next < end;) {
        const ssize_t written = write(d->fd, next, (size_t)(end - next));
        if (written < 0)
            return fv_fail_file("write", d->partial.text, err);
        account(d, next, (size_t)written);
        next += written;
    }
    if (d->order->progress)
        d->order->progress(d->order->user, d->order->file->name, d->held, d->content.bytes);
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
            FV_TRY(fv_remote_read(d->order->remote, d->order->file, rest, receive, d, err));
        }
    }
    return FOVEA_OK;
}

/* A large file's ETag is its SHA-256, and is checked here. The small files are all JSON, whose parser notices
 * damage. An extract cannot be checked, since the hub publishes hashes only of whole files. */
static bool is_intact(download *d)
{
    const char *etag = d->order->file->etag;
    if (d->order->extract || !fv_is_hex(etag, SHA256_DIGITS))
        return true;
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hex[SHA256_DIGITS + 1];
    crypto_hash_sha256_final(&d->hash, hash);
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
    return !strcmp(hex, etag);
}

static fovea_status complete(download *d, fovea_error *err)
{
    FV_TRY(take_stock(d, err));
    const bool resumed = d->held > 0;
    FV_TRY(fetch_rest(d, err));
    if (is_intact(d))
        return FOVEA_OK;
    FV_TRY(start_over(d, err));
    if (resumed) { /* the damage may be in what an earlier run downloaded */
        FV_TRY(fetch_rest(d, err));
        if (is_intact(d))
            return FOVEA_OK;
    }
    unlink(d->partial.text);
    return fv_fail(err, FOVEA_INTERNAL, "what arrived does not have the SHA-256 %s", d->order->file->etag);
}

static fovea_status fetch_blob(download *d, fovea_error *err)
{
    const fv_path blob = fv_path_of("%s/blobs/%s", d->order->into->folder.text, d->order->file->etag);
    struct stat present;
    if (stat(blob.text, &present) == 0 && (uint64_t)present.st_size == d->content.bytes)
        return FOVEA_OK;

    d->partial = fv_path_of("%s.incomplete", blob.text);
    FV_TRY(fv_make_parents(blob.text, err));
    if ((d->fd = open(d->partial.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) < 0)
        return fv_fail_file("create", d->partial.text, err);
    fovea_status status = complete(d, err);
    if (status == FOVEA_OK && (fsync(d->fd) != 0 || rename(d->partial.text, blob.text) != 0))
        status = fv_fail_file("write", blob.text, err);
    close(d->fd);
    return status;
}

fovea_status fv_download(const fv_download_order *order, fovea_error *err)
{
    const fv_remote_file *file = order->file;
    const fv_path path = fv_path_of("%s/%s.lock", order->into->locks.text, file->etag);
    FV_TRY(fv_make_parents(path.text, err));
    const int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        return fv_fail_file("create", path.text, err);
    /* A file system without locks is no reason to refuse: the hash still guards the blob. */
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
        continue;

    fv_byte_range everything = {0, file->bytes};
    const fv_extract whole = {.spans = &everything, .span_count = 1, .bytes = file->bytes};
    download d = {.order = order, .content = order->extract ? *order->extract : whole};
    fovea_status status = fetch_blob(&d, err);
    if (status == FOVEA_OK)
        status = fv_link_blob(order->into, file->commit, file->name, file->etag, err);
    close(lock);
    return status;
}
