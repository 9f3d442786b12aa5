/* The keys that tell llama.cpp how to build a model. Their names start with its architecture. */
#pragma once

#include "model/metadata.h"
#include "tensor/spec.h"

#define GGUF_LAYER_STACK "blk."
#define GGUF_LAYER_COUNT "block_count"
#define GGUF_EXTRA_LAYERS "nextn_predict_layers"
#define GGUF_HEAD "output.weight"
#define GGUF_TOKENS_KEY "tokenizer.ggml.tokens"

/* Empty if the keys name none. */
const char *gguf_architecture(const struct metadata *metadata);
/* The part of a key behind the architecture, or NULL if it is no setting. */
const char *gguf_setting_name(const struct metadata *metadata, const char *key);
/* By such a name; NULL if there is none. */
const struct pair *gguf_setting(const struct metadata *metadata, const char *name);
/* 0 if there is none, or it is no whole number. */
uint64_t gguf_setting_count(const struct metadata *metadata, const char *name);

typedef VEC(struct json_span) span_list;
/* The elements of a list, which lie in the pair's text. */
MUST_CHECK bool gguf_elements(const struct pair *list, span_list *elements);

/* Whether it is a list that would have an entry for each layer, if its length fits. */
bool gguf_may_list_layers(const struct metadata *metadata, const struct pair *pair);

/* Settings that count the first or the last layers, which are of another kind. */
struct gguf_run {
    const char *name;
    bool is_last;
};
/* The last has no name. */
extern const struct gguf_run gguf_runs[];

/* Whether llama.cpp runs a tensor only as F32, as it does norms and biases. */
bool gguf_must_be_f32(const char *name, const struct spec *spec);
