include(CheckLanguage)
if(NOT CMAKE_CUDA_COMPILER)
    find_program(FOVEA_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
    if(NOT FOVEA_NVCC)
        message(STATUS "No CUDA toolkit: building without the CUDA back end")
        return()
    endif()
    set(CMAKE_CUDA_COMPILER ${FOVEA_NVCC} CACHE FILEPATH "")
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
set(CMAKE_CUDA_FLAGS_RELEASE "-O3")

# Every release target that this toolkit knows. CUDA 12 calls Thor sm_101.
set(release_archs 80 87 89 90a)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.0)
    list(APPEND release_archs 100 110 120)
elseif(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND release_archs 100 101 120)
endif()
set(FOVEA_CUDA_ARCHS "${release_archs}" CACHE STRING "GPU architectures to compile for")

set(portable_sources attention/f32.cu attention/pool.cu attention/sm80.cu attention/windows.cu
    linear/epilogue_pass.cu linear/pack.cu pixels/positions.cu pixels/resize.cu
    rows/fake_nvfp4.cu rows/norm.cu rows/output.cu)
set(hopper_sources attention/sm90.cu linear/gemm_sm90.cu)
list(TRANSFORM FOVEA_CUDA_ARCHS REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE gencodes)
set_source_files_properties(${portable_sources} PROPERTIES COMPILE_OPTIONS "${gencodes}")
# A spill in these kernels is a silent loss of speed, so it fails the build under FOVEA_WERROR.
set_source_files_properties(${hopper_sources} PROPERTIES
    COMPILE_OPTIONS "-gencode=arch=compute_90a,code=sm_90a;-Xptxas=-warn-spills")

add_library(fovea_cuda OBJECT
    backend.c attention/select.c linear/cublaslt.c linear/packer.c linear/run.c linear/tiling.c
    linear/weight_arena.c pixels/nvjpeg.c runtime/tma.c runtime/vendor.c
    ${portable_sources} ${hopper_sources})
target_link_libraries(fovea_cuda PUBLIC fovea_base)
target_include_directories(fovea_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(fovea_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
if(FOVEA_WERROR)
    target_compile_options(fovea_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

find_path(FOVEA_NVJPEG_INCLUDE nvjpeg.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
if(FOVEA_NVJPEG_INCLUDE)
    target_include_directories(fovea_cuda SYSTEM PRIVATE ${FOVEA_NVJPEG_INCLUDE})
    target_compile_definitions(fovea_cuda PRIVATE FV_HAVE_NVJPEG)
else()
    message(STATUS "No nvjpeg.h: building without the nvJPEG decoder")
endif()

fovea_add_module(cuda $<TARGET_OBJECTS:fovea_cuda>)
