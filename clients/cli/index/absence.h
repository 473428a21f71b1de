/* Decides what has become of the records that no listed file has, and drops those of files that are gone. An
 * unplugged disk and a folder that cannot be read look much like that, and must cost nothing. */
#ifndef FV_CLI_ABSENCE_H
#define FV_CLI_ABSENCE_H

#include "clients/cli/index/survey.h"

/* Sets their presence, after a survey. Unless `regardless`, it fails if rows would be dropped because a
 * source, a link's target or a disk that was mounted below a source is missing or holds no file. */
fovea_status fv_absence_judge(const fv_survey *survey, bool regardless, fovea_error *err);

/* Judges again, since the run may have been long, and drops in memory. Rows in a missing folder go only if
 * `regardless`, or if a listed file has their contents. Notes the listing's mounts in the header. */
fovea_status fv_absence_drop(fv_survey *survey, bool regardless, fovea_error *err);

#endif
