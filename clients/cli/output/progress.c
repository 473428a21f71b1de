#include "clients/cli/output/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

enum { BAR_CELLS = 24, TERMINAL_PERIOD_MS = 100, LOG_PERIOD_MS = 5000 };

static int terminal_columns(void)
{
    struct winsize size;
    return !ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
}

static void draw(fv_progress *progress, double fraction, char *text)
{
    char bar[BAR_CELLS + 16] = "", cells[BAR_CELLS + 1] = "";
    if (fraction >= 0) {
        fraction = FV_MIN(fraction, 1);
        for (int i = 0; i < BAR_CELLS; i++)
            cells[i] = i < (int)(fraction * BAR_CELLS) ? '#' : '.';
        snprintf(bar, sizeof bar, "[%s] %3d%%  ", cells, (int)(fraction * 100));
    }
    fv_sanitize_text(text);
    progress->on_screen = isatty(STDERR_FILENO);
    if (progress->on_screen) /* a line that wrapped could not be drawn over */
        fprintf(stderr, "\r%s%.*s\033[K", bar, FV_MAX(terminal_columns() - BAR_CELLS - 10, 0), text);
    else
        fprintf(stderr, "%s%s\n", bar, text);
}

void fv_progress_show(fv_progress *progress, double fraction, const char *format, ...)
{
    const double now = fv_now_ms();
    if (progress->shown_ms == 0)
        progress->shown_ms = now;
    const double waited = now - progress->shown_ms;
    if (waited < TERMINAL_PERIOD_MS || (waited < LOG_PERIOD_MS && !isatty(STDERR_FILENO)))
        return;
    progress->shown_ms = now;

    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    draw(progress, fraction, text);
}

void fv_progress_clear(fv_progress *progress)
{
    if (progress->on_screen)
        fputs("\r\033[K", stderr);
    progress->on_screen = false;
}

void fv_progress_download(void *user, const char *file, uint64_t done, uint64_t total)
{
    fv_progress *progress = user;
    const double done_mb = (double)done / 1e6, total_mb = (double)total / 1e6;
    if (!total) {
        fv_progress_show(progress, -1, "%.1f MB  %s", done_mb, file);
    } else if (done < total) {
        fv_progress_show(progress, done_mb / total_mb, "%.1f of %.1f MB  %s", done_mb, total_mb, file);
    } else { /* a finished file keeps its line */
        char text[256];
        snprintf(text, sizeof text, "%.1f %s  %s", total_mb < 1 ? total_mb * 1e3 : total_mb,
                 total_mb < 1 ? "kB" : "MB", file);
        draw(progress, 1, text);
        if (progress->on_screen)
            fputc('\n', stderr);
        *progress = (fv_progress){0};
    }
}
