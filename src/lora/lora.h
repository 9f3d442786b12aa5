/* Making one adapter whose change is the weighted sum of those of other adapters and of models. */
#pragma once

#include "arch/image_names.h"
#include "arch/loaded_names.h"
#include "lora/layer.h"
#include "merge/adapter.h"

enum lora_format { FORMAT_UNSAID, FORMAT_PEFT, FORMAT_KOHYA, FORMAT_DIFFUSERS, LORA_FORMATS };
extern const char *const lora_format_names[LORA_FORMATS];

struct lora_input {
    struct adapter adapter; /* only its source is set at first; a model gets patches too */
    double weight;
    bool is_model;

    bool is_conv1d;       /* a model that stores its layers as GPT-2 does */
    bool has_two_sides;   /* a model whose encoder and decoder read one embedding */
    struct loader loader; /* of a model */
    struct image_survey survey;
};

/* A tensor that the adapter carries without factors. */
struct whole_tensor {
    const char *name; /* of the tensor that it changes, as the output spells it */
    struct tensor value;
    bool is_shared; /* it overwrites the base's tensor, and is no copy of a module */
};

struct lora {
    /* The caller fills these in, and the rest starts as zeros. */
    VEC(struct lora_input) inputs;
    struct source *base;   /* or NULL */
    const char *base_name; /* on the Hub, or NULL */
    bool has_weights;
    bool wants_only_factors, wants_stored_names;
    uint64_t rank;             /* 0 for what it takes to be exact */
    enum lora_format format;   /* lora_plan() settles these two */
    const struct dtype *dtype; /* of the factors, or NULL */
    const string_list *only, *except;
    const char *output; /* a real path */

    VEC(struct layer) layers;
    VEC(struct whole_tensor) carried;
    string_list left_out; /* the changed tensors that have no factors, if only those are wanted */
    bool is_image, is_transposed;
    struct arena arena;
};

/* Reads the inputs' names, and as much of a model as tells which of its tensors have changed. */
MUST_CHECK bool lora_plan(struct lora *lora);
/* Factorises the layers, and writes the output whole or not at all. The caller has locked that. */
MUST_CHECK bool lora_save(struct lora *lora, bool dry_run);
void lora_free(struct lora *lora);
