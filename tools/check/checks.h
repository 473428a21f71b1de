/* The checks and benchmarks. Each check derives its case from the trial's index and seed. */
#ifndef FV_TOOLS_CHECK_CHECKS_H
#define FV_TOOLS_CHECK_CHECKS_H

#include "base/pool.h"
#include "tools/check/trial.h"

extern target reference;

void check_resize(trial *t);
void check_resize_floats(trial *t);
void check_patchify(trial *t);
void check_positions(trial *t);
void check_norm(trial *t);
void check_output(trial *t);
void check_output_encodings(trial *t);
void check_linear_edges(trial *t);
void check_linear_towers(trial *t);
void check_linear_chains(trial *t);
void check_linear_invariance(trial *t);
void check_attention(trial *t);
void check_attention_invariance(trial *t);
void check_attention_uniform(trial *t);
void check_windows_edges(trial *t);
void check_windows_towers(trial *t);
void check_attention_pool(trial *t);
void check_gather(trial *t);
void check_nvfp4_values(trial *t);
void check_nvfp4_huge(trial *t);
void check_quantized_edges(trial *t);
void check_quantized_towers(trial *t);
void check_quantized_invariance(trial *t);
void check_graph(trial *t);

/* Bicubic taps that resize `source` pixels to `resized`, and keep `count` of those from `crop` on. */
fv_taps cubic_taps(trial *t, int source, int resized, int crop, int count);
fv_pixels random_pixels(trial *t, fv_pixel_format format, int width, int height, int orientation);
/* A copy of a job with its inputs and scratch on the device. */
fv_resize_job upload_resize_job(trial *t, fv_resize_job job);

#endif
