/* What the names of an adapter's tensors say, in each writer's dialect. */
#pragma once

#include "base/mem.h"

#define PEFT_WRAPPER "base_model.model"
#define PEFT_PREFIX PEFT_WRAPPER "."

enum factor_layout {
    FACTORS_USUAL,     /* down is [r, I] and up is [O, r] */
    FACTORS_EMBEDDING, /* the same, but the weight is always [I, O] */
    FACTORS_MLX,       /* [I, r] and [r, O] */
};

/* How the factors of a layer make its change. See merge/lycoris.h for the last two. */
enum factor_form { FORM_LORA, FORM_LOHA, FORM_LOKR };

enum patch_part {
    PART_DOWN,
    PART_UP,
    PART_MAGNITUDE,
    PART_ALPHA,
    PART_WHOLE,
    PART_CORE, /* between the two factors of a Tucker decomposition */
    PART_FULL, /* a side of a LoKr that has no factors */
    /* The same for the second side. */
    PART_DOWN_2,
    PART_UP_2,
    PART_CORE_2,
    PART_FULL_2,
    PATCH_PARTS,
};

struct ending {
    const char *text;
    enum patch_part part;
    enum factor_layout layout;
    const char *adds_to; /* for a tensor that is simply added: the end of its target's name */
    enum factor_form form;
};

/* A kind of adapter other than LoRA. */
struct stranger {
    const char *mark, *kind;
};

/* diffusers takes the tensors that have one prefix, and only the settings that have it too. */
struct adapter_prefix {
    const char *of_tensors, *of_settings;
};
/* The last has neither. */
extern const struct adapter_prefix adapter_prefixes[];

/* Each returns NULL if the key has none. */
const struct ending *key_ending(const char *key);
const struct stranger *key_stranger(const char *key);
/* The ending of a stranger that can be merged all the same. */
const struct ending *key_lycoris_ending(const char *key);

bool key_has_peft_prefix(const char *key);
/* Whether the tensor has no part in what the trained adapter computes. */
bool key_serves_training(const char *key);
/* The key without its last `cut` bytes, and without the wrappers that its writer added. */
MUST_CHECK char *key_module(const char *key, size_t cut, struct arena *arena);

/* What all the names together say. Start with zeros. */
struct dialect {
    size_t tensors, parts;
    bool has_factors, has_peft_prefix, is_mlx, is_kohya;
};
void dialect_add(struct dialect *dialect, const char *key);
bool dialect_is_adapter(const struct dialect *dialect);
