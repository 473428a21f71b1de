add_library(fovea_cpu STATIC
    attention.c
    backend.c
    features.c
    linear.c
    nvfp4.c
    pack.c
    resize.c
    rows.c
    select.c
)
target_link_libraries(fovea_cpu PUBLIC fovea_reference)
set_source_files_properties(resize.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off) # see fv_resize_job

# Compiles sources from simd/ for one instruction set.
function(fovea_add_kernels isa vector_bytes)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;FLAGS")
    list(TRANSFORM arg_SOURCES PREPEND simd/)
    add_library(fovea_cpu_${isa} OBJECT ${arg_SOURCES})
    target_link_libraries(fovea_cpu_${isa} PRIVATE fovea_base)
    target_compile_definitions(fovea_cpu_${isa} PRIVATE FV_ISA=${isa} FV_VECTOR_BYTES=${vector_bytes})
    # A compiler free to fuse could do so in one tile shape and not another, and bits would depend on the batch.
    target_compile_options(fovea_cpu_${isa} PRIVATE -O3 -ffp-contract=off -fno-math-errno ${arg_FLAGS})
    if(FOVEA_SANITIZE) # optimising the unrolled code with its instrumentation would take minutes
        target_compile_options(fovea_cpu_${isa} PRIVATE -O1 -g1)
    endif()
    # TSan slows vector code a hundredfold. The scalar build of the same source still shows it any race.
    if(FOVEA_SANITIZE STREQUAL "thread" AND NOT isa STREQUAL "scalar")
        target_compile_options(fovea_cpu_${isa} PRIVATE -fno-sanitize=thread)
    endif()
    target_sources(fovea_cpu PRIVATE $<TARGET_OBJECTS:fovea_cpu_${isa}>)
endfunction()

set(common attention.c gemm.c int8_gemm.c norm.c nvfp4.c resize.c)
set_source_files_properties(simd/int8_gemm.c PROPERTIES COMPILE_DEFINITIONS FV_INT8_OPERANDS)
fovea_add_kernels(scalar 16 SOURCES ${common} FLAGS -DFV_PORTABLE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2 -mavx2 -mfma -mf16c)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    fovea_add_kernels(avx2 32 SOURCES ${common} FLAGS ${avx2})
    fovea_add_kernels(avx2_vnni 32 SOURCES int8_gemm.c FLAGS ${avx2} -mavxvnni -DFV_DOT)
    fovea_add_kernels(avx512 64 SOURCES ${common} FLAGS ${avx512})
    fovea_add_kernels(avx512_vnni 64 SOURCES int8_gemm.c FLAGS ${avx512} -mavx512vnni -DFV_DOT)
    fovea_add_kernels(avx512_bf16 64 SOURCES gemm.c FLAGS ${avx512} -mavx512bf16 -DFV_BF16_OPERANDS)
    fovea_add_kernels(amx 64 SOURCES gemm.c int8_gemm.c
        FLAGS ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16 -mamx-int8 -DFV_BF16_OPERANDS -DFV_AMX)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    fovea_add_kernels(neon 16 SOURCES ${common})
    fovea_add_kernels(neon_dot 16 SOURCES int8_gemm.c FLAGS -march=armv8.2-a+dotprod -DFV_DOT)
endif()
