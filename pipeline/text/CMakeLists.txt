pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

set(sources bpe.c buffer.c charsmap.c load.c protobuf.c schemes.c tokenizer.c unicode.c unigram.c vocabulary.c)
fovea_add_module(tokenizers ${sources})
target_link_libraries(fovea_module_tokenizers PRIVATE fovea_checkpoint PkgConfig::UTF8PROC PkgConfig::SODIUM)
