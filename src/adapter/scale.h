/* Where an adapter keeps its settings, and the scale that they give each layer. */
#pragma once

#include "adapter/config.h"
#include "arch/adapter_names.h"
#include "format/source.h"

struct dialect dialect_of(const struct source *source);

/* The note of a merge whose adapter lies beside the model. It lasts until the config is removed. */
#define ADAPTER_BESIDE_MODEL                                                                  \
    "the merged adapter lies beside the model, where a loader would apply it a second time; " \
    "remove .as/model/" ADAPTER_CONFIG_FILE " in a mount"

/* Whether PEFT loads a file of this name, with the config beside it. */
bool is_peft_file(const char *path);

/*
 * Whether a config beside the source would be its own. One that merely lies in the same folder as a
 * file of kohya's is not.
 */
MUST_CHECK bool adapter_owns_config(const struct source *source, const struct dialect *dialect,
                                    bool *owns);
/* Leaves `text` without data if no config lies beside it. */
MUST_CHECK bool adapter_slurp_config(const struct source *source, struct buf *text);

/*
 * Reads `file`, the text of its own config, or if that has no data the config in the metadata, and
 * then any alpha that the metadata states by itself. Fails with EINVAL if they are malformed.
 */
MUST_CHECK bool adapter_settings_read(struct adapter_config *config, const struct buf *file,
                                      const struct metadata *metadata);
/* Whether adapter_settings_read() reads that key of the metadata. */
bool adapter_reads_entry(const char *key);

/* The value of a layer's `alpha` tensor. Fails with EINVAL unless it is one finite number. */
MUST_CHECK bool adapter_read_alpha(const struct tensor_reader *tensor, double *alpha);

/* The settings may be NULL. `alpha` is the layer's own, or NAN. */
double adapter_scale(const struct lora_settings *settings, const char *module, double rank,
                     double alpha);
