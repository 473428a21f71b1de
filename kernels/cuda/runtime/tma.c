#include "kernels/cuda/runtime/tma.h"

static __typeof__(cuTensorMapEncodeTiled) *encode;

/* The function is the driver's. Asking the runtime for it lets the module load where there is no driver. */
static void find_encoder(void)
{
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault,
                                     NULL);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", (void **)&encode, cudaEnableDefault, NULL);
#endif
}

bool fv_tma_encode(fv_cuda *cuda, const fv_tma_tensor *tensor, CUtensorMap *map)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const cuuint32_t every_element[] = {1, 1, 1, 1};
    pthread_once(&once, find_encoder);

    const cuuint32_t row_bytes = tensor->box[0] * (cuuint32_t)tensor->element_bytes;
    const CUtensorMapSwizzle swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                         : CU_TENSOR_MAP_SWIZZLE_32B;
    const CUtensorMapDataType type =
        tensor->element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    const bool made =
        encode &&
        encode(map, type, (cuuint32_t)tensor->rank, (void *)tensor->data, tensor->size, tensor->stride,
               tensor->box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
    if (!made)
        fv_cuda_fault(cuda, "encoding a TMA tensor map", "the driver refused");
    return made;
}
