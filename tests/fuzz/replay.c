/* Stands in for libFuzzer: runs each file once. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/support.h"

static bool replay(const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    const size_t bytes = (size_t)about.st_size;
    uint8_t *data = malloc(FV_MAX(bytes, 1));
    const bool read = data && fread(data, 1, bytes, file) == bytes;
    fclose(file);
    if (read)
        LLVMFuzzerTestOneInput(data, bytes);
    free(data);
    return read;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        if (!replay(argv[i])) {
            perror("cannot read it");
            return 1;
        }
    }
    return 0;
}
