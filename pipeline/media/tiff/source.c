#include "pipeline/media/tiff/source.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char complaint[256];

FV_PRINTF(2, 0) static void on_error(const char *function, const char *format, va_list arguments)
{
    (void)function;
    if (!complaint[0])
        vsnprintf(complaint, sizeof complaint, format, arguments);
}

/* These handlers are the whole process's, because libtiff before 4.5 has none for a single file. */
static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

static tmsize_t on_read(thandle_t handle, void *out, tmsize_t wanted)
{
    fv_tiff_source *s = handle;
    if (s->at >= s->bytes)
        return 0;
    const size_t count = FV_MIN((uint64_t)wanted, s->bytes - s->at);
    memcpy(out, s->file + s->at, count);
    s->at += count;
    return (tmsize_t)count;
}

static tmsize_t on_write(thandle_t handle, void *data, tmsize_t count)
{
    (void)handle, (void)data, (void)count;
    return -1;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence)
{
    fv_tiff_source *s = handle;
    s->at = offset + (whence == SEEK_CUR ? s->at : whence == SEEK_END ? s->bytes : 0);
    return s->at;
}

static int on_close(thandle_t handle)
{
    (void)handle;
    return 0;
}

static toff_t on_size(thandle_t handle)
{
    return ((const fv_tiff_source *)handle)->bytes;
}

/* Lets libtiff decode strips where they lie. It never writes to a mapping. */
static int on_map(thandle_t handle, void **base, toff_t *bytes)
{
    const fv_tiff_source *s = handle;
    *base = (void *)s->file;
    *bytes = s->bytes;
    return 1;
}

TIFF *fv_tiff_open(fv_tiff_source *source, uint64_t directory)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    complaint[0] = '\0';
    TIFF *tiff =
        TIFFClientOpen("file", "rDh", source, on_read, on_write, on_seek, on_close, on_size, on_map, NULL);
    if (!tiff || TIFFSetSubDirectory(tiff, directory))
        return tiff;
    TIFFClose(tiff);
    return NULL;
}

const char *fv_tiff_complaint(void)
{
    return complaint[0] ? complaint : "libtiff gives no reason";
}
