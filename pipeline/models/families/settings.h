/* Reads the settings of config.json that families have in common. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_SETTINGS_H
#define FV_PIPELINE_MODELS_FAMILIES_SETTINGS_H

#include "pipeline/models/families/importer.h"

/* Rejects `key` unless the kernels take heads of width / heads columns. */
void fv_check_heads(const fv_section *s, const char *key, int heads, int width);

typedef struct fv_dimension {
    const char *key;
    int fallback;
} fv_dimension;

/* Sets the model's width, heads and depth. */
void fv_read_dimensions(fv_importer *im, const fv_section *s, fv_dimension width, fv_dimension heads,
                        fv_dimension depth);

fv_activation fv_read_activation(const fv_section *s, const char *key, const char *fallback);
/* The activation of a gated MLP, which must be SiLU. */
fv_activation fv_read_gated_activation(const fv_section *s, const char *key, const char *fallback);
/* Returns the MLP's width, int(width * mlp_ratio). */
int fv_read_mlp_ratio(const fv_section *s, int width);
/* Returns the side of a square position table, whose number of entries `key` gives. */
int fv_read_table_side(const fv_section *s, const char *key, int fallback);
/* For a model that never resamples its positions: checks that the processor, which must have been read, gives
 * the size that the model was trained on. Returns the side of the position table. */
int fv_read_trained_size(fv_importer *im, const fv_section *s);

/* Lets requests choose a size, for which `filter` resamples the positions. The processor must be read. */
void fv_allow_sizes(fv_importer *im, fv_table_filter filter);

#endif
