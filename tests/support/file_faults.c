/* For LD_PRELOAD. It makes a program's file operations fail, or stops the program at one, as variables ask:
 *
 *     KILL_AT_STEP=N     SIGKILL before the Nth call that syncs, names or removes a file
 *     FULL_AT_STEP=N     from that call on, no file can be synced for lack of space
 *     NO_HARD_LINKS=1    as on FAT
 *     OPEN_PATTERN=GLOB  opening such a path fails with OPEN_ERRNO, or without that, brings one SIGSTOP */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <fovea/error.h>
#include <linux/fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define USUAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static long number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static long step(void)
{
    static atomic_long steps;
    const long now = ++steps;
    if (now == number("KILL_AT_STEP"))
        raise(SIGKILL);
    return now;
}

static int fail(long error)
{
    errno = (int)error;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* No test cuts the power, so nothing need reach the disk. */
FOVEA_API int fsync(int file)
{
    (void)file;
    const long full = number("FULL_AT_STEP");
    return step() >= full && full ? fail(ENOSPC) : 0;
}

FOVEA_API int rename(const char *from, const char *to)
{
    step();
    return USUAL(rename)(from, to);
}

FOVEA_API int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    step();
    return USUAL(renameat)(from_folder, from, to_folder, to);
}

FOVEA_API int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    step();
    return number("NO_HARD_LINKS") ? fail(EPERM) : USUAL(linkat)(from_folder, from, to_folder, to, flags);
}

FOVEA_API int unlinkat(int folder, const char *path, int flags)
{
    step();
    return USUAL(unlinkat)(folder, path, flags);
}

FOVEA_API int open(const char *path, int flags, ...); /* <fcntl.h> may define it inline */

int open(const char *path, int flags, ...)
{
    static atomic_bool stopped;
    const char *pattern = getenv("OPEN_PATTERN");
    if (pattern && !fnmatch(pattern, path, 0)) {
        if (number("OPEN_ERRNO"))
            return fail(number("OPEN_ERRNO"));
        if (!atomic_exchange(&stopped, true))
            raise(SIGSTOP);
    }
    va_list rest;
    va_start(rest, flags);
    const int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return USUAL(open)(path, flags, mode);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
