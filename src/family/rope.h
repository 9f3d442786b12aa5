/* Rotary embeddings, as config.json and as GGUF have them. Each failure is EINVAL or ENOMEM. */
#pragma once

#include "family/hparams.h"

/* These do nothing for a family without any. The hparams have all their sizes. */
MUST_CHECK bool rope_read_config(struct hparams *hp, struct config_reader *config);
MUST_CHECK bool rope_read_gguf(struct hparams *hp, const struct model *gguf);
void rope_write_config(const struct hparams *hp, struct buf *config);
MUST_CHECK bool rope_write_keys(const struct hparams *hp, struct model *gguf);
/* Whether llama.cpp would compute it as transformers does. */
MUST_CHECK bool rope_check(const struct hparams *hp);

/* The keys that rope_read_gguf() has judged by itself. */
#define ROPE_KEYS                                                                  \
    "rope.scaling.type rope.scaling.factor rope.scaling.original_context_length "  \
    "rope.scaling.attn_factor rope.scaling.finetuned rope.scaling.yarn_beta_fast " \
    "rope.scaling.yarn_beta_slow rope.scaling.yarn_attn_factor rope.scaling.yarn_truncate"

/* The name of the tensor that holds one of the lists of divisors. */
const char *rope_tensor_name(const struct rope *rope, size_t list);

/* What the two directions share. */
extern const char *const rope_kind_names[ROPE_KINDS];
uint64_t rope_head(const struct hparams *hp);
/* What llama.cpp multiplies YaRN's rotations by. */
double yarn_scale(double factor, double slope);
/* Fills `divisors` with Llama 3's. */
void llama3_divisors(const struct rope *rope, float *divisors);
MUST_CHECK bool rope_check_numbers(const struct hparams *hp);
