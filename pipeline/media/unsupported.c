#include "pipeline/media/unsupported.h"

#include "pipeline/media/bytes.h"
#include "pipeline/media/container.h"

enum { XML_PROLOGUE_BYTES = 1024, TGA_FOOTER_BYTES = 18 };

#define AT(offset, literal) offset, literal, sizeof(literal) - 1

/* Camera RAW that is a valid TIFF, such as DNG, CR2, NEF and ARW, is found by tiff/directories.c. */
static const struct {
    const char *name;
    size_t at;
    const char *text;
    size_t length;
} signatures[] = {
    {"camera RAW (Canon CR3)", AT(4, "ftypcrx ")},
    {"camera RAW (Canon CRW)", AT(6, "HEAPCCDR")},
    {"camera RAW (Fujifilm RAF)", AT(0, "FUJIFILMCCD-RAW")},
    {"camera RAW (Minolta MRW)", AT(0, "\0MRM")},
    {"camera RAW (Olympus ORF)", AT(0, "IIRO")},
    {"camera RAW (Olympus ORF)", AT(0, "IIRS")},
    {"camera RAW (Olympus ORF)", AT(0, "MMOR")},
    {"camera RAW (Panasonic RW2)", AT(0, "IIU\0")},
    {"camera RAW (Sigma X3F)", AT(0, "FOVb")},
    {"BPG", AT(0, "BPG\xFB")},
    {"DDS", AT(0, "DDS |")},
    {"DICOM", AT(128, "DICM\2\0")},
    {"DjVu", AT(0, "AT&TFORM")},
    {"DPX", AT(0, "SDPX")},
    {"DPX", AT(0, "XPDS")},
    {"FITS", AT(0, "SIMPLE  =")},
    {"GIMP XCF", AT(0, "gimp xcf ")},
    {"ICNS", AT(0, "icns")},
    {"JPEG XR", AT(0, "II\xBC")},
    {"KTX", AT(0, "\xABKTX ")},
    {"OpenEXR", AT(0, "v/1\1")},
    {"PAM", AT(0, "P7\n")},
    {"PDF", AT(0, "%PDF-")},
    {"PFM", AT(0, "PF\n")},
    {"PFM", AT(0, "Pf\n")},
    {"Photoshop PSB", AT(0, "8BPS\0\2")},
    {"Photoshop PSD", AT(0, "8BPS")},
    {"PostScript", AT(0, "%!PS")},
    {"PostScript", AT(0, "\xC5\xD0\xD3\xC6")},
    {"QOI", AT(0, "qoif")},
    {"Radiance HDR", AT(0, "#?RADIANCE")},
    {"Radiance HDR", AT(0, "#?RGBE")},
    {"SGI", AT(0, "\1\xDA")},
    {"Sun raster", AT(0, "Y\xA6j\x95")},
    {"XPM", AT(0, "/* XPM */")},
};

/* The signature is mostly zeros, so the count of icons must be plausible too. */
static bool is_icon(const uint8_t *file, size_t bytes)
{
    return FV_HAS(file, bytes, 0, "\0\0\1\0") && FV_HAS(file, bytes, 5, "\0") && file[4];
}

/* A web page may hold an SVG drawing, but is not one. */
static bool is_svg(const uint8_t *file, size_t bytes)
{
    const size_t start = FV_MIN(bytes, XML_PROLOGUE_BYTES);
    return FV_HAS(file, bytes, 0, "<") && memmem(file, start, "<svg", 4) && !memmem(file, start, "<html", 5);
}

static const char *find_name(const uint8_t *file, size_t bytes)
{
    for (size_t i = 0; i < FV_COUNT(signatures); i++)
        if (fv_bytes_at(file, bytes, signatures[i].at, signatures[i].text, signatures[i].length))
            return signatures[i].name;
    if (FV_HAS(file, bytes, bytes - TGA_FOOTER_BYTES, "TRUEVISION-XFILE.\0"))
        return "TGA";
    return is_icon(file, bytes) ? "ICO" : is_svg(file, bytes) ? "SVG" : NULL;
}

fovea_status fv_refuse_unsupported(const uint8_t *file, size_t bytes, fovea_error *err)
{
    const char *video = fv_unsupported_container(file, bytes);
    if (video)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s video is not supported: convert the file to MP4", video);
    const char *name = find_name(file, bytes);
    return name
               ? fv_fail(err, FOVEA_UNSUPPORTED, "%s is not supported: convert the file to JPEG or PNG", name)
               : FOVEA_OK;
}
