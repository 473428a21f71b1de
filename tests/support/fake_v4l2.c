/* For LD_PRELOAD. It plays the driver of a V4L2 camera, /dev/video-fake, whose one frame is the file that
 * FAKE_V4L2_FRAME names: 96 x 64 pixels of UYVY. While that file is missing, the camera is unplugged. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fovea/error.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

enum { WIDTH = 96, HEIGHT = 64, BYTES = 2 * WIDTH * HEIGHT, BUFFERS = 4, SPACING = 1 << 16, PERIOD_MS = 20 };

static _Atomic int device = -1; /* a memory file, so that mmap needs no help */
static unsigned queued;         /* a bit for each buffer */
static double due_ms;

static const char *frame_path(void)
{
    const char *path = getenv("FAKE_V4L2_FRAME");
    return path ? path : "";
}

static int refuse(int problem)
{
    errno = problem;
    return -1;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FOVEA_API int open64(const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
    va_end(more);
    if (strcmp(path, "/dev/video-fake") != 0)
        return openat(AT_FDCWD, path, flags, mode);
    if (access(frame_path(), R_OK) != 0)
        return -1;
    queued = 0;
    device = memfd_create("camera", MFD_CLOEXEC);
    return ftruncate(device, (off_t)BUFFERS * SPACING) == 0 ? device : -1;
}

static int capture(struct v4l2_buffer *buffer)
{
    if (!queued || fv_now_ms() < due_ms)
        return refuse(EAGAIN);
    char pixels[BYTES];
    const int file = open(frame_path(), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return refuse(ENODEV);
    const ssize_t count = read(file, pixels, sizeof pixels);
    close(file);
    due_ms = fv_now_ms() + PERIOD_MS;
    buffer->index = (unsigned)__builtin_ctz(queued);
    buffer->bytesused = BYTES;
    queued &= queued - 1;
    return count == BYTES && pwrite(device, pixels, BYTES, (off_t)buffer->index * SPACING) == BYTES
               ? 0
               : refuse(EIO);
}

static int drive(unsigned request, void *argument)
{
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)argument =
            (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)argument)->fmt.pix =
            (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_UYVY, V4L2_FIELD_NONE, .sizeimage = BYTES};
        return 0;
    case VIDIOC_REQBUFS: ((struct v4l2_requestbuffers *)argument)->count = BUFFERS; return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BYTES;
        buffer->m.offset = buffer->index * SPACING;
        return 0;
    case VIDIOC_QBUF: queued |= 1U << buffer->index; return 0;
    case VIDIOC_DQBUF: return capture(buffer);
    case VIDIOC_G_INPUT: *(int *)argument = 0; return 0;
    case VIDIOC_STREAMOFF: device = -1; return 0;
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON: return 0;
    default: return refuse(ENOTTY);
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FOVEA_API int ioctl(int fd, unsigned long request, ...)
{
    va_list more;
    va_start(more, request);
    void *argument = va_arg(more, void *);
    va_end(more);
    if (fd == device)
        return drive((unsigned)request, argument);
    return ((__typeof__(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
