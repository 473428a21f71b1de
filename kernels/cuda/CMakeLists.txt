include(${PROJECT_SOURCE_DIR}/cmake/CudaToolkit.cmake)
set(FOVEA_CUDA_ARCHS "" CACHE STRING "GPU targets to compile for, such as 80;90a;ptx. Empty means all")
fovea_choose_cuda("${FOVEA_CUDA_ARCHS}")
if(obstacle)
    fovea_leave_out(cuda "${obstacle}")
    return()
endif()
set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "")
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
set(CMAKE_CUDA_FLAGS_RELEASE "-O3")

set(portable_sources
    attention/f32.cu
    attention/pool.cu
    attention/sm80.cu
    attention/windows.cu
    linear/epilogue_pass.cu
    linear/gemm_sm80.cu
    linear/pack.cu
    pixels/jpeg.cu
    pixels/patchify.cu
    pixels/positions.cu
    pixels/resize.cu
    pixels/resize_floats.cu
    rows/fake_nvfp4.cu
    rows/gather.cu
    rows/norm.cu
    rows/output.cu
    runtime/write.cu
)
set(hopper_sources attention/sm90.cu linear/gemm_sm90.cu)
set_source_files_properties(${portable_sources} PROPERTIES COMPILE_OPTIONS "${gencodes}")
# A spill in these kernels is a silent loss of speed, so it fails the build under FOVEA_WERROR.
set_source_files_properties(${hopper_sources} PROPERTIES
    COMPILE_OPTIONS "-gencode=arch=compute_90a,code=sm_90a;-Xptxas=-warn-spills")

add_library(fovea_cuda_objects OBJECT
    backend.c
    device.c
    attention/query_tiles.c
    attention/select.c
    attention/work_list.c
    linear/cublaslt.c
    linear/fused.c
    linear/layer.c
    linear/packer.c
    linear/run.c
    linear/scratch.c
    linear/tiling_sm80.c
    linear/tiling_sm90.c
    linear/unfused.c
    linear/weight_arena.c
    runtime/context.c
    runtime/event.c
    runtime/graph.c
    runtime/stream.c
    runtime/tma.c
    runtime/vendor.c
    ${portable_sources}
    ${hopper_sources}
)
target_link_libraries(fovea_cuda_objects PUBLIC fovea_base)
target_include_directories(fovea_cuda_objects SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(fovea_cuda_objects PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${compression}>")
if(FOVEA_WERROR)
    target_compile_options(fovea_cuda_objects PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

# Only the headers are needed, since the library comes with the driver.
pkg_check_modules(FFNVCODEC QUIET ffnvcodec>=11.0)
if(FFNVCODEC_FOUND)
    target_sources(fovea_cuda_objects PRIVATE video/nvdec.c)
    target_include_directories(fovea_cuda_objects SYSTEM PRIVATE ${FFNVCODEC_INCLUDE_DIRS})
    target_compile_definitions(fovea_cuda_objects PRIVATE FV_HAVE_NVDEC)
else()
    fovea_leave_out(NVDEC "the headers of ffnvcodec 11.0 or later were not found")
endif()

fovea_add_module(cuda $<TARGET_OBJECTS:fovea_cuda_objects>)

# This tool is defined here because CMake can link CUDA objects only in the folder that enabled the language.
add_executable(fovea-sweep-gemm EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/sweep_gemm.c)
target_link_libraries(fovea-sweep-gemm PRIVATE fovea_cuda_objects)
