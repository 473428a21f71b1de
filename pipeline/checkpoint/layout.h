/* Where a checkpoint keeps its transformers model, whether it lies on disk or on the hub. */
#ifndef FV_PIPELINE_CHECKPOINT_LAYOUT_H
#define FV_PIPELINE_CHECKPOINT_LAYOUT_H

#include <jansson.h>

#include "base/error.h"

#define FV_CONFIG_FILE "config.json"
#define FV_MODULES_FILE "modules.json"
#define FV_PROCESSOR_FILE "processor_config.json"
#define FV_IMAGE_PROCESSOR_FILE "preprocessor_config.json"
#define FV_VIDEO_PROCESSOR_FILE "video_preprocessor_config.json"
#define FV_WEIGHTS_FILE "model.safetensors"
#define FV_INDEX_FILE "model.safetensors.index.json"
#define FV_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define FV_TOKENIZER_FILE "tokenizer.json"
#define FV_SENTENCEPIECE_FILE "spiece.model"
#define FV_VOCABULARY_FILE "vocab.json"
#define FV_MERGES_FILE "merges.txt"
#define FV_PICKLE_FILE "pytorch_model.bin"
#define FV_PICKLE_INDEX_FILE "pytorch_model.bin.index.json"

/* Where a safetensors file was cut down to the vision tower, the rest of it lies under its name with this in
 * front. */
#define FV_TEXT_PREFIX "text-"

/* Those that stand for themselves in a path and in a URL. */
#define FV_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum { FV_SUBFOLDER_SIZE = 128 };

typedef struct fv_checkpoint_layout {
    char subfolder[FV_SUBFOLDER_SIZE]; /* "", or a plain name and a slash, as in "0_CLIPModel/" */
    json_t *config;                    /* the config.json there, or null. The caller releases it */
} fv_checkpoint_layout;

/* Parses one of the checkpoint's files. Leaves *document null if there is no such file. */
typedef fovea_status fv_read_json_fn(const void *source, const char *file, json_t **document,
                                     fovea_error *err);

/* The fv_read_json_fn whose source is the path of a folder. */
fovea_status fv_read_json_in_folder(const void *folder, const char *file, json_t **document,
                                    fovea_error *err);

/* Refuses open_clip's and timm's layouts by name. After a failure, the layout holds nothing. */
fovea_status fv_find_layout(fv_read_json_fn *read, const void *source, fv_checkpoint_layout *layout,
                            fovea_error *err);

#endif
