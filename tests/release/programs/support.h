/* What the programs share. They stand for users' programs: each is valid as C and as C++, uses only what
 * release 0.1.0 declared, and prints what it gets back as lines of a name and values. */
#ifndef FV_TESTS_RELEASE_SUPPORT_H
#define FV_TESTS_RELEASE_SUPPORT_H

#include <fovea/error.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Zeroed structs that end where a guard page begins, so a library that goes past them crashes. */
#define NEW(type, count) ((type *)before_guard_page((count) * sizeof(type), __func__, #type))

/* Fills the padding after a struct's last released member, which a caller need not have cleared. */
#define DIRTY_PADDING_AFTER(member) dirty_to_alignment((char *)&(member) + sizeof(member))

#define SHOW(value) printf("%s %lld\n", #value, (long long)(value))
#define SHOW_TEXT(value) printf("%s %s\n", #value, value)
#define SHOW_REAL(value) printf("%s %e\n", #value, (double)(value))

static fovea_error err;

/* If the variable SET_LAST_BYTE is "FUNCTION:TYPE", these structs end in a byte that is set. The tests use
 * that with headers whose structs have one more field than the library knows. */
static inline void *before_guard_page(size_t bytes, const char *function, const char *type)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    char *start = (char *)mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE) != 0)
        abort();
    char name[128];
    snprintf(name, sizeof name, "%s:%s", function, type);
    const char *chosen = getenv("SET_LAST_BYTE");
    if (chosen && !strcmp(chosen, name))
        start[room - 1] = 1;
    return start + room - bytes;
}

static inline void dirty_to_alignment(char *at)
{
    memset(at, 0xff, -(uintptr_t)at % sizeof(void *));
}

/* Exits without unwinding, so that a sanitizer does not count what is still open as a leak. */
static inline void must(fovea_status status)
{
    if (status == FOVEA_OK)
        return;
    fprintf(stderr, "%s: %s\n", fovea_status_name(status), err.message);
    _exit(1);
}

/* The first few values, and a weighted mean in which every value and its place count. */
static inline void show_floats(const char *name, const float *values, size_t count)
{
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i] * (double)(1 + i % 7) / (double)count;
    printf("%s %e %e %e %e\n", name, values[0], values[1], values[2], mean);
}

enum { WIDTH = 60, HEIGHT = 40, PADDED_WIDTH = 64, FRAMES = 4 };

/* Enough bytes for any of the raw frames that the programs send. */
static inline const uint8_t *pixels(int frame)
{
    static uint8_t bytes[WIDTH * HEIGHT * 3 + FRAMES];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * i % 251);
    return bytes + frame;
}

static const double frame_times[FRAMES] = {0, 0.5, 2, 3};

#endif
