/* What the name of a tensor says of it, in transformers and diffusers. */
#pragma once

#include "base/buf.h"

/* The part of a model that a tensor or a setting belongs to, as far as its name tells. */
struct scope {
    enum side { SIDE_NONE, SIDE_ENCODER, SIDE_DECODER, SIDES } side;
    enum tower { TOWER_NONE, TOWER_TEXT, TOWER_VISION, TOWER_AUDIO } tower;
};

struct scope scope_of(const char *name);

static inline bool sides_are_opposite(enum side a, enum side b)
{
    return a && b && a != b;
}

static inline bool scopes_overlap(struct scope a, struct scope b)
{
    return !sides_are_opposite(a.side, b.side) && (!a.tower || !b.tower || a.tower == b.tower);
}

enum trait {
    IS_EMBEDDING,   /* the table of the input tokens */
    IS_HEAD,        /* the matrix that turns a state into a score for each token */
    HAS_TOKENS,     /* one of its axes goes over the vocabulary */
    IS_TOKEN_TABLE, /* an embedding or a head in any part of a model, with a row for each token */
    IS_EMBEDDING_MODULE, /* of tokens or positions; the name ends with its dot */
    HAS_LABELS,          /* it may be a classifier's */
    HAS_POSITIONS,
    HAS_EXPERTS, /* it is an expert, all of them, or their router */
    IN_ONE_EXPERT,
    IN_FEED_FORWARD,
    IN_ATTENTION,
    IS_GATE_AND_UP,   /* the two in one matrix */
    IS_LIKE_CONV1D,   /* as in GPT-2. Models with ordinary layers have copied those names. */
    IN_GPT2_STACK,    /* which the layers of such names in CLIP and others are not */
    IN_STACK,         /* of layers or blocks */
    IS_PROJECTOR,     /* from a tower to the language model */
    IS_STACK,         /* the start of the names of numbered layers, with its last dot */
    PREDICTS_FURTHER, /* it is in a layer that predicts further tokens, and not in the main stack */
    IS_OF_WHOLE_STACK, /* the first layer keeps it for all the others */
    HAS_LAYER_ROWS,    /* outside the stack, it has a run of rows for each layer */
    HAS_LAYER_COLUMNS,
    IS_ROUTER,
    IS_OPTIONAL, /* a loader does without it: a buffer, or a trainer's addition */
};

bool name_is(const char *name, enum trait trait);

/* The first part of a name that is a number and has more parts after it, or NULL. */
const char *find_number(const char *name);
/* Where the number of its expert starts, or NULL if it is no expert's. */
const char *find_expert_number(const char *name);

/* A language model's embedding, and the name that its head has, or would have without a tie. */
struct head_pair {
    const char *embedding, *head;
    const char *bias, *head_bias; /* a bias that the same setting ties, and its other name */
    const char *readers[2]; /* an encoder's and a decoder's names for the embedding, likewise */
    bool has_two_sides;     /* an encoder and a decoder both read the embedding */
    bool is_scaled;         /* while it is tied, its input is divided by the root of its width */
};
/* The first whose embedding a model has counts. The last has no names. */
extern const struct head_pair head_pairs[];
/* The pair of a type of model that is no plain decoder, or NULL. Takes NULL too. */
const struct head_pair *head_pair_of(const char *model_type);

/*
 * Appends the name without the parts that loaders add or drop by themselves, such as `model.`.
 * With `unwrap`, those that a trainer's wrapper left go too. `model_type` may be NULL.
 */
void buf_plain_name(struct buf *out, const char *name, const char *model_type, bool unwrap);
bool name_is_wrapped(const char *name);
/* The length of the part at its start that names the base model, such as `transformer`, or 0. */
size_t base_prefix_length(const char *name, const char *model_type);

/* A word for all axes of one module's layers that are the same width, or NULL. */
const char *axis_twin_word(const char *layer, size_t length, size_t axis);
