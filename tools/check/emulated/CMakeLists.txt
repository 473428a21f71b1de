# Builds fovea-check alone, for kernels that this machine cannot run: NEON when cross-compiling, and otherwise
# AVX-512 and AMX over portable stand-ins for their instructions. See check_neon.sh and check_avx512.sh.
cmake_minimum_required(VERSION 3.22)
project(fovea_emulated VERSION 0 LANGUAGES C)

set(CMAKE_BUILD_TYPE Release)
get_filename_component(root ../../.. ABSOLUTE)
include(${root}/cmake/Conventions.cmake)
include_directories(${root})
add_subdirectory(${root}/base base)
add_subdirectory(${root}/kernels kernels)
add_subdirectory(.. check)

if(NOT CMAKE_CROSSCOMPILING)
    target_sources(fovea-check PRIVATE features.c) # found before the library's own
    foreach(isa avx2_vnni avx512 avx512_vnni avx512_bf16 amx)
        target_compile_options(fovea_cpu_${isa} PRIVATE
            -O1 -mno-avx512f -mno-amx-tile -mno-amx-bf16 -mno-amx-int8 -mno-avxvnni -Wno-psabi
            -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
    endforeach()
endif()
