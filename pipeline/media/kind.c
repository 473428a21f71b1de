#include "pipeline/media/kind.h"

#include <ctype.h>
#include <string.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/container.h"
#include "pipeline/media/signature.h"
#include "pipeline/media/unsupported.h"

/* Some videos have such weak signatures that a list of checksums can pass for one, as can an archive that
 * holds one. */
static bool is_text_or_archive(const uint8_t *head, size_t bytes)
{
    size_t at = 0;
    while (at < bytes && (head[at] >= ' ' || isspace(head[at])))
        at++;
    return at == bytes || FV_HAS(head, bytes, 0, "PK\3\4") || FV_HAS(head, bytes, 257, "ustar");
}

fovea_status fv_recognise_media(const uint8_t *head, size_t bytes, fovea_error *err)
{
    fv_picture_format format;
    if (fv_recognise_picture(head, bytes, &format))
        return FOVEA_OK;
    const fv_container container = fv_recognise_container(head, bytes);
    if (container != FV_CONTAINER_NONE && container != FV_CONTAINER_UNSUPPORTED &&
        !is_text_or_archive(head, bytes))
        return FOVEA_OK;
    FV_TRY(fv_refuse_unsupported(head, bytes, err));
    return fv_fail(err, FOVEA_BAD_MEDIA,
                   bytes ? "the file is not a picture or a video" : "the file is empty");
}

bool fv_refusal_means_other_kind(const fovea_error *refusal)
{
    return strstr(refusal->message, FV_SAYS_CAMERA_RAW) || strstr(refusal->message, FV_SAYS_ONLY_AUDIO);
}

bool fv_refusal_means_no_decoder(const fovea_error *refusal)
{
    return refusal->status == FOVEA_UNSUPPORTED &&
           !strncmp(refusal->message, FV_SAYS_NO_MODULE, strlen(FV_SAYS_NO_MODULE));
}
