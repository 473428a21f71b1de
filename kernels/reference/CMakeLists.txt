add_library(fovea_reference STATIC
    attention.c
    backend.c
    jpeg.c
    linear.c
    norm.c
    output.c
    patches.c
    pooling.c
    quantize.c
    resize.c
    weights.c
    windows.c
)
target_link_libraries(fovea_reference PUBLIC fovea_host)
set_source_files_properties(resize.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off) # see fv_resize_job
# Honours `#pragma omp simd`, which lets a sum be reordered. No OpenMP run time is involved.
target_compile_options(fovea_reference PUBLIC $<$<COMPILE_LANGUAGE:C>:-fopenmp-simd>)
