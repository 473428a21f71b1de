pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)

add_library(fovea_models STATIC
    batch.c
    clip.c
    digest.c
    dinov2.c
    dinov3.c
    export.c
    family.c
    forward.c
    geometry.c
    layers.c
    losses.c
    model.c
    pack.c
    precision.c
    processor.c
    quantize.c
    qwen.c
    swin.c
    tables.c
    taps.c
    tower.c
    vit.c
    windows.c
)
target_link_libraries(fovea_models PUBLIC fovea_checkpoint PRIVATE PkgConfig::SODIUM)
# Fused multiply-adds would round the resampling weights, and choose block scales, differently from one
# processor to another.
set_source_files_properties(quantize.c taps.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
