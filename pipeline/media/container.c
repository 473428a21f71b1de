#include "pipeline/media/container.h"

#include "pipeline/media/bytes.h"
#include "pipeline/media/signature.h"

fv_container fv_recognise_container(const uint8_t *file, size_t bytes)
{
    static const char *const first_boxes[] = {"ftyp", "moov", "mdat", "wide", "free", "skip"};
    fv_picture_format format;
    if (fv_recognise_picture(file, bytes, &format))
        return FV_CONTAINER_NONE;
    if (FV_HAS(file, bytes, 0, "\x1A\x45\xDF\xA3"))
        return FV_CONTAINER_MATROSKA;
    if (FV_HAS(file, bytes, 0, "RIFF") && FV_HAS(file, bytes, 8, "AVI "))
        return FV_CONTAINER_AVI;
    for (size_t i = 0; i < FV_COUNT(first_boxes); i++)
        if (fv_bytes_at(file, bytes, 4, first_boxes[i], 4))
            return FV_CONTAINER_MP4;
    return FV_CONTAINER_NONE;
}
