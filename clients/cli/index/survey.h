/* Pairs the files of a listing with the records of an index, by stat alone, and so finds what must be read.
 */
#ifndef FV_CLI_SURVEY_H
#define FV_CLI_SURVEY_H

#include "clients/cli/index/places.h"

/* A file that may be new or changed. */
typedef struct fv_task {
    const fv_input *file;
    fv_record *earlier; /* or null */
} fv_task;

/* How many of a run's files ended in each way. */
typedef struct fv_file_counts {
    size_t embedded;  /* in this run */
    size_t unchanged; /* their rows were there */
    size_t reused;    /* their rows were there, under another name */
    size_t skipped, not_media, postponed;
    size_t dropped; /* files that had rows, and are gone */
} fv_file_counts;

typedef struct fv_survey {
    const fv_listing *listing;
    const fv_places *places;
    fv_manifest *manifest;
    bool follow;        /* records take the names that a new index would give them */
    bool retry_skipped; /* failures are forgotten */
    bool verify;        /* stamps are not trusted */

    fv_task *tasks; /* in the listing's order; the caller frees them */
    size_t task_count;
    fv_file_counts counts; /* of the other files, until the tasks are done */
    fovea_error first_postponed;
} fv_survey;

/* Marks the records of listed files as FV_LISTED, and drops those that repeat another, in memory alone. */
fovea_status fv_survey_run(fv_survey *survey, fovea_error *err);

#endif
