#include "clients/cli/index/recording.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/media/kind.h"

static fv_fate fate_of(const fovea_error *error)
{
    switch (error->status) {
    case FOVEA_OK: return FV_READ;
    case FOVEA_BAD_REQUEST: /* such as a video that ends before --start */
    case FOVEA_BAD_MEDIA:
    case FOVEA_UNSUPPORTED:
    case FOVEA_TOO_LARGE:
        return fv_refusal_means_no_decoder(error)   ? FV_UNUSABLE
               : fv_refusal_means_other_kind(error) ? FV_OTHER_KIND
                                                    : FV_REFUSED;
    default: return FV_POSTPONED;
    }
}

void fv_result_answer(fv_result *result, const fovea_array *answer)
{
    result->array = answer;
    result->reading.error = answer->error;
    result->reading.fate = fate_of(&answer->error);
}

static fv_record new_record(const fv_result *result, const fv_task *task, const fv_survey *survey)
{
    const fv_reading *reading = &result->reading;
    fv_record record = {
        .path = task->earlier ? strdup(task->earlier->path)
                              : fv_places_stored_path(survey->places, task->file->path),
        .stamped = reading->fate != FV_UNUSABLE,
        .stamp = reading->stamp,
        .hashed = reading->fate == FV_READ,
        .presence = FV_LISTED,
    };
    memcpy(record.hash, reading->hash, FV_HASH_BYTES);
    return record;
}

static fovea_status record_failure(const fv_result *result, const fv_task *task, fv_survey *survey,
                                   fv_store *store, fovea_error *err)
{
    const fv_fate fate = result->reading.fate;
    ++*(fate == FV_OTHER_KIND ? &survey->counts.not_media : &survey->counts.skipped);
    if (fate == FV_UNUSABLE && task->earlier &&
        (task->earlier->kind == FV_EMBEDDED || !task->earlier->stamped))
        return FOVEA_OK;
    fv_record record = new_record(result, task, survey);
    record.kind = fate == FV_OTHER_KIND ? FV_NOT_MEDIA : FV_SKIPPED;
    record.details = fv_details_of_error(&result->reading.error);
    return fv_store_add(store, &record, NULL, task->earlier, err);
}

static void renew_stamp(const fv_reading *reading, fv_record *record, fv_manifest *manifest)
{
    manifest->outdated |=
        !record->stamped || !record->hashed || !fv_stamps_equal(&record->stamp, &reading->stamp);
    record->stamp = reading->stamp;
    record->stamped = true;
    if (!record->hashed)
        fv_record_add_hash(record, reading->hash);
}

static fovea_status copy_rows(const fv_result *result, const fv_task *task, const fv_survey *survey,
                              fv_store *store, fovea_error *err)
{
    const fv_record *known = result->known;
    void *rows;
    fovea_status status = fv_store_read(store, known, &rows, err);
    if (status == FOVEA_OK) {
        fv_record record = new_record(result, task, survey);
        record.details = strdup(known->details);
        record.rows = known->rows;
        record.columns = known->columns;
        record.bytes = known->bytes;
        status = fv_store_add(store, &record, rows, task->earlier, err);
    } else if (status == FOVEA_BAD_MEDIA) {
        fv_error_set(err, status, "%s; --verify repairs that", err->message);
    }
    free(rows);
    return status;
}

fovea_status fv_result_record(const fv_result *result, const fv_task *task, fv_survey *survey,
                              fv_store *store, fovea_error *err)
{
    const fv_fate fate = result->reading.fate;
    if (fate == FV_VANISHED || fate == FV_POSTPONED)
        return FOVEA_OK;
    if (fate != FV_READ)
        return record_failure(result, task, survey, store, err);
    if (task->earlier && result->known == task->earlier) {
        survey->counts.unchanged++;
        renew_stamp(&result->reading, task->earlier, &store->manifest);
        return FOVEA_OK;
    }
    ++*(result->known ? &survey->counts.reused : &survey->counts.embedded);
    if (result->known)
        return copy_rows(result, task, survey, store, err);

    const fovea_array *array = result->array;
    fv_record record = new_record(result, task, survey);
    record.details = fv_details_of_array(array);
    record.columns = array->shape[array->rank - 1];
    record.bytes = (int64_t)array->bytes;
    record.rows = (int)(array->bytes / fovea_row_bytes(array->dtype, record.columns));
    return fv_store_add(store, &record, array->data, task->earlier, err);
}
