/* An adapter while it is being planned. Private to this layer. */
#pragma once

#include "lora/internal.h"

#define F32 (&dtypes[DTYPE_F32])

struct planning {
    struct lora *lora;
    struct names names;
    struct map layers, carried; /* by the keys of their spellings */
    struct map left_out;
    const struct dtype *widest; /* of the factors and the weights that go into layers */
    bool has_experts;           /* that a model has changed */
    bool adds_experts;          /* in a second round: those that are as they were */
    bool is_rescaled;           /* so that an exact result would not fit that dtype */
};

/* One piece of one patch. */
struct piece {
    struct lora_input *input;
    struct patch patch;
    const struct image_name *name;
    const struct image_piece *part;
    const struct tensor *base; /* the same rows of the base, or NULL */
    struct spelling spelling;
};

/* planning.c */
/* These expressions last as long as the piece's input. */
MUST_CHECK struct expr *piece_own(struct piece *piece, struct expr *expr);
MUST_CHECK struct expr *piece_zeros(struct piece *piece, uint64_t count);
/* `sum` + weight * (`value` - `base`) in F32. The base may be NULL. */
MUST_CHECK struct expr *piece_add_change(struct piece *piece, struct expr *sum, struct expr *value,
                                         const struct dtype *dtype, const struct tensor *base);
/* Adds the change of a patch that has a whole tensor. */
MUST_CHECK struct expr *piece_add_whole(struct piece *piece, struct expr *sum);
/* The output must name all layers in one way, and only the loader knows which is right. */
MUST_CHECK bool piece_check_spelling(const struct planning *planning, const char *known,
                                     size_t length, const struct piece *piece);
MUST_CHECK bool piece_spell(struct planning *planning, struct piece *piece);

/* terms.c */
MUST_CHECK bool terms_add_factors(struct planning *planning, struct piece *piece);
MUST_CHECK bool terms_add_difference(struct planning *planning, struct piece *piece);

/* wholes.c */
MUST_CHECK bool wholes_add(struct planning *planning, struct piece *piece);
/* PEFT wants all tensors of a module that it copies, also those that are as they were. */
MUST_CHECK bool wholes_complete_modules(struct planning *planning, struct lora_input *input);
