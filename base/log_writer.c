#include "base/log_writer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

enum { BUFFER_BYTES = 256 << 10 };

static char buffers[2][BUFFER_BYTES]; /* lines gather in one while the other is written */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int gathering;
    size_t bytes, dropped;
    bool writing;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void enqueue(const char *line)
{
    const size_t length = strlen(line);
    pthread_mutex_lock(&queue.lock);
    if (queue.dropped || length > BUFFER_BYTES - queue.bytes) {
        queue.dropped++;
    } else {
        memcpy(buffers[queue.gathering] + queue.bytes, line, length);
        queue.bytes += length;
        pthread_cond_broadcast(&queue.changed);
    }
    pthread_mutex_unlock(&queue.lock);
}

/* Each line has a write of its own, which a pipe keeps whole among other processes' lines. stdio is avoided,
 * because the process could not exit while this thread held the stream's lock. */
static void write_lines(const char *at, const char *end)
{
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const ssize_t written = write(STDERR_FILENO, at, (size_t)((newline ? newline + 1 : end) - at));
        if (written > 0)
            at += written;
        else if (errno != EAGAIN || poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1) < 0)
            return;
    }
}

static void *run(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&queue.lock);
        queue.writing = false;
        pthread_cond_broadcast(&queue.changed);
        while (!queue.bytes)
            pthread_cond_wait(&queue.changed, &queue.lock);
        const char *lines = buffers[queue.gathering];
        const size_t bytes = queue.bytes, dropped = queue.dropped;
        queue.gathering = !queue.gathering;
        queue.bytes = queue.dropped = 0;
        queue.writing = true;
        pthread_mutex_unlock(&queue.lock);

        if (dropped)
            fv_log(FV_LOG_ERROR, "%zu lines of the log were dropped, because its reader was too slow",
                   dropped);
        write_lines(lines, lines + bytes);
    }
    return unused;
}

fovea_status fv_log_writer_start(fovea_error *err)
{
    struct stat file;
    if (fstat(STDERR_FILENO, &file) == 0 && S_ISREG(file.st_mode))
        return FOVEA_OK;
    pthread_t thread;
    FV_TRY(fv_thread_start(&thread, "fovea-log", run, NULL, err));
    pthread_detach(thread);
    fv_log_set_sink(enqueue);
    return FOVEA_OK;
}

void fv_log_writer_flush(double ms)
{
    const struct timespec until = fv_timespec(fv_now_ms() + ms);
    pthread_mutex_lock(&queue.lock);
    while ((queue.bytes || queue.writing) &&
           pthread_cond_clockwait(&queue.changed, &queue.lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    pthread_mutex_unlock(&queue.lock);
}
