#include "pipeline/media/signature.h"

#include <ctype.h>

#include "pipeline/media/bytes.h"

enum { MAX_FTYP_BYTES = 256 };

/* Whether the ftyp box lists any of `brands`, which are four letters each. */
static bool has_brand(const uint8_t *file, size_t bytes, const char *brands)
{
    if (!FV_HAS(file, bytes, 4, "ftyp"))
        return false;
    const size_t end = FV_MIN(fv_be32(file), MAX_FTYP_BYTES);
    for (; *brands; brands += 4)
        for (size_t at = 8; at < end; at += 4)
            if (fv_bytes_at(file, bytes, at, brands, 4))
                return true;
    return false;
}

/* Two letters are too weak a signature, so the header's size must be plausible too. */
static bool is_bmp(const uint8_t *file, size_t bytes)
{
    return FV_HAS(file, bytes, 0, "BM") && FV_HAS(file, bytes, 15, "\0\0\0");
}

static bool is_tiff(const uint8_t *file, size_t bytes)
{
    return FV_HAS(file, bytes, 0, "II*\0") || FV_HAS(file, bytes, 0, "MM\0*") ||
           FV_HAS(file, bytes, 0, "II+\0") || FV_HAS(file, bytes, 0, "MM\0+");
}

static bool is_pnm(const uint8_t *file, size_t bytes)
{
    return bytes >= 3 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6' && isspace(file[2]);
}

bool fv_recognise_picture(const uint8_t *file, size_t bytes, fv_picture_format *format)
{
    if (FV_HAS(file, bytes, 0, "\xFF\xD8\xFF"))
        *format = FV_PICTURE_JPEG;
    else if (FV_HAS(file, bytes, 0, "\x89PNG\r\n\x1A\n"))
        *format = FV_PICTURE_PNG;
    else if (FV_HAS(file, bytes, 0, "GIF87a") || FV_HAS(file, bytes, 0, "GIF89a"))
        *format = FV_PICTURE_GIF;
    else if (is_bmp(file, bytes))
        *format = FV_PICTURE_BMP;
    else if (FV_HAS(file, bytes, 0, "RIFF") && FV_HAS(file, bytes, 8, "WEBP"))
        *format = FV_PICTURE_WEBP;
    else if (is_tiff(file, bytes))
        *format = FV_PICTURE_TIFF;
    else if (has_brand(file, bytes, "avifavis"))
        *format = FV_PICTURE_AVIF;
    else if (has_brand(file, bytes, "heicheixheimheismif1"))
        *format = FV_PICTURE_HEIC;
    else if (is_pnm(file, bytes))
        *format = FV_PICTURE_PNM;
    else if (FV_HAS(file, bytes, 0, "\0\0\0\14jP  \r\n\x87\n") || FV_HAS(file, bytes, 0, "\xFF\x4F\xFF\x51"))
        *format = FV_PICTURE_JPEG_2000;
    else if (FV_HAS(file, bytes, 0, "\0\0\0\14JXL \r\n\x87\n") || FV_HAS(file, bytes, 0, "\xFF\x0A"))
        *format = FV_PICTURE_JPEG_XL;
    else
        return false;
    return true;
}
