/*
 * What a family of models is in transformers and in llama.cpp: tables that are read in both
 * directions. `struct hparams` stands between the two, so config.json and GGUF's keys never meet.
 */
#pragma once

#include "family/config_reader.h"
#include "model/model.h"

/* As many as llama.cpp has room for. */
enum { FAMILY_LAYERS_MAX = 512, FAMILY_EXPERTS_MAX = 512 };

enum hparam {
    HP_NONE,
    /* Counts */
    HP_LAYERS,
    HP_CONTEXT,
    HP_VOCABULARY,
    HP_WIDTH,
    HP_FFN,
    HP_HEADS,
    HP_KV_HEADS,
    HP_HEAD,
    HP_WINDOW,
    HP_QUERY_SCALAR,
    HP_TOKEN_TYPES,
    HP_EXPERTS,
    HP_EXPERTS_USED,
    HP_EXPERT_FFN,
    HP_SHARED_FFN,
    HP_CONV_KERNEL,
    HP_LINEAR_HEAD,
    HP_LINEAR_KEY_HEADS,
    HP_LINEAR_HEADS,
    HP_FULL_HEAD, /* these two are for the layers that attend to everything, if they differ */
    HP_FULL_KV_HEADS,
    HP_LAYER_INPUT,
    HP_SHARED_LAYERS, /* the last ones, which use the keys and values of earlier ones */
    /* Reals */
    HP_EPSILON,
    HP_ATTENTION_CAP,
    HP_FINAL_CAP,
    /* Switches */
    HP_ATTENTION_BIAS,
    HP_MLP_BIAS,
    HP_UNTIED,
    HP_KEYS_ARE_VALUES,
    HP_DOUBLE_FFN, /* in the shared layers */
    HP_STORED,
    /* The rest follows from those, and may differ by layer. */
    HP_ONE = HP_STORED,
    HP_LAYER_HEAD,
    HP_LAYER_KV_HEADS,
    HP_LAYER_FFN,
    HP_QUERIES,
    HP_GATED_QUERIES,
    HP_KEYS,
    HP_QKV,
    HP_TWO_FFN,
    HP_TWO_EXPERT_FFN,
    HP_LINEAR_VALUES,
    HP_LINEAR_QKV,
    HP_LAYER_INPUTS,
    HP_IS_LOCAL,
    HP_IS_FULL,
    HP_HAS_KEYS,
    HP_HAS_VALUES,
};

static inline bool hparam_is_real(enum hparam id)
{
    return id >= HP_EPSILON && id < HP_ATTENTION_BIAS;
}

static inline bool hparam_is_switch(enum hparam id)
{
    return id >= HP_ATTENTION_BIAS && id < HP_STORED;
}

/* A table ends with a row of zeros. */
struct setting_rule { // NOLINT(clang-analyzer-optin.performance.Padding): rows read in this order
    enum hparam id;
    const char *setting; /* in config.json, or NULL; two rules of one id must agree */
    /* Behind the architecture's name, or NULL. For a switch, a tensor that tells of it. */
    const char *key;
    enum { NEEDED, OR_ZERO, OR_NULL } absence;
};

/* How llama.cpp's tensor is made of transformers'. They apply in this order. */
enum tensor_change {
    AS_IT_IS = 0,
    STACKED = 1 << 0, /* the * in the name is each expert's number */
    PLUS_ONE = 1 << 1,
    MINUS_EXP = 1 << 2,
    ROTARY_PAIRS = 1 << 3, /* the rows of a head's two halves alternate */
    /* Linear attention's value heads go by their place in a group first, and then by group. */
    VALUE_ROWS = 1 << 4,
    VALUE_COLUMNS = 1 << 5,
    TRANSPOSED = 1 << 6,
    EVEN_ROWS = 1 << 7, /* the next rule takes the odd ones */
    ODD_ROWS = 1 << 8,
    /* Which half of the rows of a fused tensor a STACKED one is, if not all of them. */
    FIRST_HALF = 1 << 9,
    SECOND_HALF = 1 << 10,
};

struct tensor_rule {
    const char *name, *gguf;
    enum hparam shape[3]; /* in transformers; of one expert, if it is STACKED */
    unsigned changes;
    enum hparam only_if;
    const char *also; /* another name; if it is STACKED, that of all experts in one tensor */
};

enum rope_kind {
    ROPE_PLAIN,
    ROPE_LINEAR,
    ROPE_YARN,
    ROPE_LLAMA3,
    ROPE_LONG,
    ROPE_PROPORTIONAL,
    ROPE_KINDS,
};

enum family_trait {
    TRAIT_SQUARE = 1 << 0,       /* llama.cpp wants its heads to add up to its width */
    TRAIT_NO_WINDOW = 1 << 1,    /* llama.cpp ignores its window, so the context ends there */
    TRAIT_NO_HEAD = 1 << 2,      /* llama.cpp takes the embedding for its head */
    TRAIT_ENCODER = 1 << 3,      /* it gives embeddings, and each token sees all others */
    TRAIT_TWO_ROPES = 1 << 4,    /* its local layers have their own */
    TRAIT_PARTIAL_ROPE = 1 << 5, /* it can rotate a part of each head */
    TRAIT_ROPE_SECTIONS = 1 << 6,
};

struct hparams;

/* What a family has that no table can say. Each function follows the tables' work. */
struct family_extras {
    bool (*read_config)(struct hparams *hp, struct config_reader *config);
    bool (*read_keys)(struct hparams *hp, const struct metadata *keys);
    void (*write_config)(const struct hparams *hp, struct buf *config);
    bool (*check)(const struct hparams *hp);
};

struct model_family {
    const char *architecture; /* GGUF's */
    /* Words. The way back writes the first of each. */
    const char *model_types, *classes;
    const char *defaults; /* JSON: what transformers takes for a setting that is left out */
    const char *fixed; /* JSON: for each setting that GGUF lacks, the values that llama.cpp has */
    const char *harmless; /* patterns for other settings */
    const struct setting_rule *settings[4];

    const char *prefix, *stack; /* of the tensors' names, as the way back writes them */
    const struct tensor_rule *top[2], *layer[7];

    unsigned traits;
    unsigned ropes; /* a bit for each kind; 0 if it has none */
    /* Most layers may be local: they have a window, or linear attention. */
    const char *local_type, *period_setting, *period_key;
    unsigned period;
    unsigned large_layers; /* with so many, llama.cpp scales the queries by the width */
    const struct family_extras *extras;
};

/* The last has no architecture. */
extern const struct model_family model_families[];
