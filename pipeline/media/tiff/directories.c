#include "pipeline/media/tiff/directories.h"

#include <tiff.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/kind.h"

enum { MAX_PAGES = 32, MAX_SUBIFDS = 16, MAX_ENTRIES = 4096 }; /* the search must stay cheap, and end */
enum { FILTER_ARRAY = 32803, LINEAR_RAW = 34892 }; /* photometric interpretations of a sensor's data */

typedef struct tiff_file {
    const uint8_t *data;
    size_t bytes;
    bool little;
    size_t word; /* the bytes of an offset: 4, or 8 in a BigTIFF */
} tiff_file;

/* The values of a tag. There are none if the directory lacks it. */
typedef struct field {
    uint64_t at, count;
    size_t value_bytes;
} field;

/* Beyond the file's end, every number is 0. */
static uint64_t number_at(const tiff_file *t, uint64_t at, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; at < t->bytes && bytes <= t->bytes - at && i < bytes; i++)
        value = value << 8 | t->data[at + (t->little ? bytes - 1 - i : i)];
    return value;
}

/* A directory is a count, its entries, and the offset of the next page. An entry is a tag, a type, a count,
 * and its values or their offset. */
static uint64_t entry_count(const tiff_file *t, uint64_t directory)
{
    return FV_MIN(number_at(t, directory, t->word == 8 ? 8 : 2), MAX_ENTRIES);
}

static uint64_t entry_at(const tiff_file *t, uint64_t directory, uint64_t index)
{
    return directory + (t->word == 8 ? 8 : 2) + index * (4 + 2 * t->word);
}

static field find_field(const tiff_file *t, uint64_t directory, uint32_t tag)
{
    for (uint64_t i = 0, entries = entry_count(t, directory); i < entries; i++) {
        const uint64_t entry = entry_at(t, directory, i), place = entry + 4 + t->word;
        if (number_at(t, entry, 2) != tag)
            continue;
        const uint64_t type = number_at(t, entry + 2, 2), count = number_at(t, entry + 4, t->word);
        const size_t size = type == TIFF_BYTE ? 1 : type == TIFF_SHORT ? 2 : type >= TIFF_LONG8 ? 8 : 4;
        return (field){count <= t->word / size ? place : number_at(t, place, t->word), count, size};
    }
    return (field){0};
}

static uint64_t value_of(const tiff_file *t, field f, uint64_t index)
{
    return index < f.count ? number_at(t, f.at + index * f.value_bytes, f.value_bytes) : 0;
}

static uint64_t first_value(const tiff_file *t, uint64_t directory, uint32_t tag)
{
    return value_of(t, find_field(t, directory, tag), 0);
}

static bool is_picture(const tiff_file *t, uint64_t directory)
{
    return !(first_value(t, directory, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) &&
           first_value(t, directory, TIFFTAG_OSUBFILETYPE) != OFILETYPE_REDUCEDIMAGE;
}

static bool is_raw(const tiff_file *t, uint64_t directory)
{
    const uint64_t photometric = first_value(t, directory, TIFFTAG_PHOTOMETRIC);
    return photometric == FILTER_ARRAY || photometric == LINEAR_RAW;
}

static fovea_status refuse_raw(const char *kind, fovea_error *err)
{
    return fv_fail(err, FOVEA_UNSUPPORTED,
                   FV_SAYS_CAMERA_RAW "%s) is not supported: convert the file to JPEG or PNG", kind);
}

/* Looks at every SubIFD even once it has a picture, because some cameras leave their thumbnails unmarked. */
static fovea_status search_page(const tiff_file *t, uint64_t page, fv_tiff_picture *picture, fovea_error *err)
{
    const field subifds = find_field(t, page, TIFFTAG_SUBIFD);
    for (uint64_t i = 0; i <= FV_MIN(subifds.count, MAX_SUBIFDS); i++) {
        const uint64_t directory = i ? value_of(t, subifds, i - 1) : page;
        if (directory && is_raw(t, directory))
            return refuse_raw(first_value(t, page, TIFFTAG_DNGVERSION) ? "DNG" : "NEF, ARW or the like", err);
        if (!picture->directory && directory && is_picture(t, directory))
            *picture = (fv_tiff_picture){
                .directory = directory,
                .inherited_orientation = i ? (uint16_t)first_value(t, page, TIFFTAG_ORIENTATION) : 0,
                .describes_extra_samples = find_field(t, directory, TIFFTAG_EXTRASAMPLES).value_bytes > 0,
            };
    }
    return FOVEA_OK;
}

fovea_status fv_tiff_find_picture(const uint8_t *file, size_t bytes, fv_tiff_picture *picture,
                                  fovea_error *err)
{
    /* These two keep their sensor's data where no directory says what it is. */
    if (FV_HAS(file, bytes, 8, "CR\2\0"))
        return refuse_raw("Canon CR2", err);
    if (FV_HAS(file, bytes, 8, "IIII") && FV_HAS(file, bytes, 13, "waR"))
        return refuse_raw("Phase One IIQ", err);

    const tiff_file t = {file, bytes, file[0] == 'I', file[2] == '+' || file[3] == '+' ? 8 : 4};
    *picture = (fv_tiff_picture){0};
    uint64_t page = number_at(&t, t.word, t.word);
    if (!page)
        return fv_fail(err, FOVEA_BAD_MEDIA, "TIFF is damaged: it has no directory");
    for (int i = 0; page && i < MAX_PAGES; i++) {
        FV_TRY(search_page(&t, page, picture, err));
        if (picture->directory)
            return FOVEA_OK;
        page = number_at(&t, entry_at(&t, page, entry_count(&t, page)), t.word);
    }
    return fv_fail(err, FOVEA_UNSUPPORTED,
                   "TIFF has only thumbnails: every directory is marked as a reduced copy or a mask");
}
