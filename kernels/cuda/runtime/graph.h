/* Recorded graphs, as kernels/backend.h describes them. An fv_graph is CUDA's executable graph itself. */
#ifndef FV_KERNELS_CUDA_RUNTIME_GRAPH_H
#define FV_KERNELS_CUDA_RUNTIME_GRAPH_H

#include "kernels/backend.h"

void fv_cuda_graph_begin(fv_stream *s);
fv_graph *fv_cuda_graph_end(fv_stream *s, fovea_error *err);
void fv_cuda_graph_replay(fv_stream *s, fv_graph *g);
void fv_cuda_graph_destroy(fv_graph *g);

#endif
