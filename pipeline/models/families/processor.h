/* Reads the settings of transformers' image and video processors, over the defaults of their classes. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_PROCESSOR_H
#define FV_PIPELINE_MODELS_FAMILIES_PROCESSOR_H

#include "pipeline/models/families/importer.h"

/* The model's patch, merge and temporal must be set. `fallback` is the class to assume if the file names
 * none. */
void fv_read_processor(fv_importer *im, const char *fallback);

typedef enum fv_video_class { FV_QWEN2_VIDEO, FV_QWEN3_VIDEO } fv_video_class;

/* A family that has a video processor calls this after fv_read_processor. */
void fv_read_video_processor(fv_importer *im, fv_video_class class);

#endif
