/* What the name of a setting in a model's config says of it, in transformers and diffusers. */
#pragma once

#include "base/util.h"

#define TYPE_KEY "model_type"
#define CLASSES_KEY "architectures"
#define DIFFUSERS_CLASS_KEY "_class_name"
/* The object in which a model with several towers has the settings of its language model. */
#define TEXT_KEY "text_config"
#define TIE_KEY "tie_word_embeddings"
#define LABELS_KEY "id2label"
#define LAYERS_KEY "num_hidden_layers"
#define LAYER_TYPES_KEY "layer_types"
/* DeepSeek and GLM number the layers that predict further tokens after the others. */
#define EXTRA_LAYERS_KEY "num_nextn_predict_layers"
#define PRUNED_HEADS_KEY "pruned_heads"
/* Whisper's timestamps come from these pairs of a decoder's layer and a head. */
#define ALIGNMENT_KEY "alignment_heads"

enum key_role {
    KEY_OTHER,
    /* These give sizes. */
    KEY_LAYERS, /* counts the layers of a whole model, half or tower */
    KEY_COUNT,  /* counts other numbered parts, such as the layers of each block */
    KEY_EXPERTS,
    KEY_TOKENS,
    KEY_POSITIONS,
    KEY_GRID,  /* the size of an image or its patches, from which the positions follow */
    KEY_INNER, /* the width inside a feed-forward part */
    KEY_HEADS,
    KEY_SHARED_HEADS, /* those of the keys and values */
    KEY_OTHER_HEADS,
    KEY_HEAD_WIDTH,
    KEY_HIDDEN,
    KEY_WIDTH,
    /* The rest do not. */
    KEY_SWITCH,       /* turns tensors on or off */
    KEY_PLACEMENT,    /* says which layers are of which kind */
    KEY_LAYER_NUMBER, /* names a layer whose output is taken */
    KEY_TOKEN_ID,
    KEY_CHOSEN_EXPERTS,
    KEY_PERIOD,       /* each layer of that many has full attention */
    KEY_RATE,         /* a fraction, such as of dropout, which no tensor depends on */
    KEY_QUANTISATION, /* also all that lies inside one */
    KEY_ARCHITECTURE,
    KEY_ROLES,
};

static inline bool key_gives_size(enum key_role role)
{
    return role >= KEY_LAYERS && role <= KEY_WIDTH;
}

static inline bool key_counts_heads(enum key_role role)
{
    return role == KEY_HEADS || role == KEY_SHARED_HEADS || role == KEY_OTHER_HEADS;
}

/* `name` is without the keys above it. */
enum key_role key_role(const char *name);
/* Whether a list of this name and length is meant to have an entry for each layer. */
bool key_lists_layers(const char *name, uint64_t length);
/* Whether a setting of a quantisation says how its codes and scales are to be read. */
bool key_lays_out_codes(const char *name);
/* Whether a setting says which layers have experts, and so which tensors each layer has. */
bool key_places_experts(const char *name);
/* Whether a setting at the top tells a loader which model to build. */
bool key_names_architecture(const char *name);
/* Whether a class of this name predicts tokens, and so has an output head. */
bool class_has_head(const char *name);
/* As use_qk_norm does of q_norm.weight, or vision_config of vision_tower.*: they share a word. */
bool key_speaks_of(const char *key, const char *name);
