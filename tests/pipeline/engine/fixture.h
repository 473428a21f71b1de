/* What the engine's tests share: tiny models, made-up pictures, and jobs that are pending. */
#ifndef FV_TESTS_PIPELINE_ENGINE_FIXTURE_H
#define FV_TESTS_PIPELINE_ENGINE_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"
#include "tests/support/mock_gpu.h"

#define MODELS FOVEA_TESTS_DIR "/golden/models/"
#define QWEN MODELS "qwen3_vl" /* patch 16, merge 2, tokens 72 wide */
#define DINO MODELS "dinov2"   /* 56 x 56 */
#define VIT MODELS "vit"       /* 48 x 48, in 9 patches */

enum { AWAIT_LIMIT_MS = 120000 };

/* Waits for what another thread is sure to bring about, and fails the test if it never does. */
#define AWAIT(condition)                                                                \
    for (const double until_ = fv_now_ms() + AWAIT_LIMIT_MS; !(condition); usleep(200)) \
        if (fv_now_ms() > until_)                                                       \
    fail_msg("%s did not come true", #condition)

/* Resets the mock before each test; after it, frees its pictures and checks that the device is clean. */
#define ENGINE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_test, tear_down_test)
int set_up_test(void **state);
int tear_down_test(void **state);

/* "cuda" and "auto" reach the mock. Unless set, sizes are small: a batch holds 64 patches. */
fovea_status try_engine(fovea_options options, fovea_engine **engine, fovea_error *err);
fovea_engine *open_engine(fovea_options options);
/* The same, for engines that share the device. */
fovea_status try_engines(fovea_options options, const char *const *models, size_t count,
                         fovea_engine **engines, fovea_error *err);
void open_engines(fovea_options options, const char *const *models, size_t count, fovea_engine **engines);

/* These last until the end of the test. */
fovea_payload noise_jpeg(int width, int height, unsigned seed);
/* Its markers are in place, but a third of its scan is missing, which only decoding shows. */
fovea_payload short_jpeg(int width, int height, unsigned seed);
/* An AVI of such pictures, 4 a second, each a keyframe. Skips the test if video cannot be read. */
fovea_payload noise_video(int width, int height, int frames);
fovea_payload golden_picture(const char *name);

/* The request's items become the files. */
fovea_status try_plan(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count,
                      fovea_job **job, fovea_error *err);
fovea_job *plan_files(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count);
/* Returns the job once it is done, whatever its outcome. */
fovea_job *embed_files(fovea_engine *engine, fovea_request request, const fovea_payload *files, size_t count);

fovea_job *plan_item(fovea_engine *engine, fovea_request request, fovea_item item);
fovea_job *embed_item(fovea_engine *engine, fovea_request request, fovea_item item);

typedef struct pending_job {
    fovea_job *job;
    atomic_int answers, place; /* place: how many jobs of this test were done before it */
} pending_job;

void submit(pending_job *pending, fovea_job *job);
/* Waits for the job's one answer, frees it, and returns its status. */
fovea_status await(pending_job *pending);

/* Fills the mock with two full batches and holds it, so that whatever comes next has to wait. */
void occupy(fovea_engine *engine, pending_job *pending);
void submit_copies(pending_job *pending, fovea_engine *engine, fovea_request request, fovea_payload file,
                   int count);

bool same_result(const fovea_result *a, const fovea_result *b);
/* Those that wait for a batch. */
int64_t decoded_segments(fovea_engine *engine);
void assert_error(const fovea_error *error, fovea_status status, const char *words);

#endif
