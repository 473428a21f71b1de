/* A safetensors file, and the tensors that the seeds have. */
#include <string.h>

#include "pipeline/checkpoint/safetensors.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const struct {
        const char *name;
        fv_shape shape;
    } wanted[] = {{"a", {{2, 3}}}, {"b", {{4}}}, {"c", {{1, 1, 1, 1, 2}}}};

    fuzz_write("model.safetensors", data, bytes);
    fv_safetensors *file;
    fovea_error err;
    if (!fuzz_succeeded(fv_safetensors_open(fuzz_folder(), "model.safetensors", &file, &err), &err))
        return 0;
    for (size_t i = 0; i < FV_COUNT(wanted); i++) {
        fv_tensor tensor;
        if (!fuzz_succeeded(fv_safetensors_get(file, wanted[i].name, wanted[i].shape, &tensor, &err), &err))
            continue;
        /* The file is mapped, so no sanitizer would notice a tensor that runs a little past its end. */
        const size_t size = tensor.count * fv_dtype_size(tensor.dtype);
        assert(memmem(data, bytes, tensor.data, size));
    }
    fv_safetensors_close(file);
    return 0;
}
