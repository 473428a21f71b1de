#include "tests/fuzz/support.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];

bool fuzz_succeeded(fovea_status status, const fovea_error *err)
{
    if (status == FOVEA_OK)
        return true;
    fovea_error clean = *err;
    fv_sanitize_text(clean.message);
    assert(err->status == status && *err->message && !strcmp(clean.message, err->message));
    return false;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/fovea-fuzz-XXXXXX", parent ? parent : "/tmp");
        if (!mkdtemp(folder) || atexit(remove_folder) != 0)
            abort();
    }
    return folder;
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    return path;
}

const char *fuzz_write(const char *name, const void *data, size_t bytes)
{
    const char *path = fuzz_path(name);
    remove(path); /* truncating instead would make ext4 wait for the disk */
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0)
        abort();
    return path;
}

bool fuzz_link(const char *kind, const char *model, const char *pattern, bool present)
{
    char paths[PATH_MAX];
    snprintf(paths, sizeof paths, "%s/golden/%s/%s/%s", FOVEA_TESTS_DIR, kind, model, pattern);
    glob_t found = {0};
    glob(paths, 0, NULL, &found);
    bool done = true;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *link = fuzz_path(strrchr(found.gl_pathv[i], '/') + 1);
        done &= (present ? symlink(found.gl_pathv[i], link) : unlink(link)) == 0;
    }
    globfree(&found);
    return done;
}

void fuzz_touch(const void *data, size_t bytes)
{
    const volatile uint8_t *first = data;
    if (bytes)
        (void)first[0], (void)first[bytes - 1];
}
