/* Finds a checkpoint's tensors by their names within the importer's root and scope. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_TENSORS_H
#define FV_PIPELINE_MODELS_FAMILIES_TENSORS_H

#include "pipeline/models/families/importer.h"

/* Sets the root to `other` if the tensor `name` is found under it, or else to `usual` if it is found there.
 * Failing both, the root is wherever that tensor lies, since a model that wraps a tower adds its own name. */
void fv_choose_root(fv_importer *im, const char *name, const char *usual, const char *other);
/* Scopes do not nest: each replaces the last. */
void fv_enter_scope(fv_importer *im, const char *format, ...) FV_PRINTF(2, 3);
void fv_leave_scope(fv_importer *im);

/* A `member` is a suffix such as ".weight", or "". */
fv_tensor_name fv_full_name(const fv_importer *im, const char *name, const char *member);

bool fv_has_tensor(const fv_importer *im, const char *name);

/* `type` is a one-byte type, or null for floats. The tensor is not counted among the model's parameters. */
fv_tensor fv_read_member(fv_importer *im, const char *name, const char *member, const char *type,
                         fv_shape shape);

/* These read floats, and count them as parameters. */
fv_tensor fv_read_parameter(fv_importer *im, const char *name, const char *member, fv_shape shape);
fv_tensor fv_read_tensor(fv_importer *im, const char *name, fv_shape shape);
/* Reads NAME.weight, and for a LayerNorm NAME.bias. */
fv_norm_weights fv_read_norm(fv_importer *im, const char *name, fv_norm_kind kind, int width, float epsilon);

#endif
