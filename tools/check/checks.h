/* The checks. Each derives its case from the trial's index and seed. */
#ifndef FV_TOOLS_CHECK_CHECKS_H
#define FV_TOOLS_CHECK_CHECKS_H

#include "tools/check/compare.h"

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
void check_int8_edges(trial *t);
void check_int8_chains(trial *t);
void check_int8_towers(trial *t);
void check_int8_invariance(trial *t);
void check_int8_nans(trial *t);
void check_int8_long(trial *t);
void check_graph(trial *t);

#endif
