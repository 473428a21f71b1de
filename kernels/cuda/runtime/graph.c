#include "kernels/cuda/runtime/graph.h"

#include "kernels/cuda/runtime/stream.h"

void fv_cuda_graph_begin(fv_stream *s)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamBeginCapture(s->handle, cudaStreamCaptureModeRelaxed), "recording a graph");
}

fv_graph *fv_cuda_graph_end(fv_stream *s, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    cudaGraph_t recorded = NULL;
    cudaGraphExec_t graph = NULL;
    fv_cuda_check(cuda, cudaStreamEndCapture(s->handle, &recorded), "recording a graph");
    if (recorded) {
        fv_cuda_check(cuda, cudaGraphInstantiate(&graph, recorded, 0), "building a graph");
        cudaGraphDestroy(recorded);
    }
    if (graph) /* otherwise the first replay would have to upload it */
        fv_cuda_check(cuda, cudaGraphUpload(graph, s->handle), "uploading a graph");
    if (fv_cuda_first_fault(cuda, err) == FOVEA_OK)
        return (fv_graph *)graph;
    if (graph)
        cudaGraphExecDestroy(graph);
    return NULL;
}

void fv_cuda_graph_replay(fv_stream *s, fv_graph *g)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaGraphLaunch((cudaGraphExec_t)g, s->handle), "replaying a graph");
}

void fv_cuda_graph_destroy(fv_graph *g)
{
    if (g)
        cudaGraphExecDestroy((cudaGraphExec_t)g);
}
