pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)

add_library(fovea_models STATIC
    families/blocks.c
    families/classifier.c
    families/clip.c
    families/dinov2.c
    families/dinov3.c
    families/layers.c
    families/processor.c
    families/quantized.c
    families/qwen.c
    families/registry.c
    families/settings.c
    families/swin.c
    families/tensors.c
    families/vit.c
    model.c
    quant/export.c
    quant/quantize.c
    quant/select.c
    run/forward.c
    run/inputs.c
    run/losses.c
    run/pack.c
    run/tables.c
    run/texts.c
    run/tower.c
    run/windows.c
    run/workspace.c
    spec/digest.c
    spec/geometry.c
    text.c
)
target_link_libraries(fovea_models PUBLIC fovea_checkpoint fovea_resize PRIVATE PkgConfig::SODIUM)
# Fused multiply-adds would choose block scales differently from one processor to another.
set_source_files_properties(quant/quantize.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
add_dependencies(fovea_models fovea_module_tokenizers)
