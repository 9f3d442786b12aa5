/* The mixtures of experts in a stack: which tensors each has, and how many experts. */
#pragma once

#include "arch/experts.h"
#include "parts/step.h"

struct mixture_member {
    const struct planned *tensor;
    const struct named_spec *named;
    const char *rest; /* of its name, behind the mixture's prefix */
    enum expert_role role;
    uint64_t expert; /* if it is one's */
};

struct mixture {
    const char *prefix; /* such as "model.layers.3.mlp." */
    uint64_t layer;
    bool is_extra; /* it is in another stack, which predicts further tokens */
    bool is_layer; /* its prefix is that of the whole layer */
    bool is_separate, is_fused;
    uint64_t count;
    VEC(struct mixture_member) members;
    number_list kept;
};

/* All zeros is an empty one. */
struct mixtures {
    struct stack_source target;
    VEC(struct mixture) all; /* by layer, and the extra ones last */
    struct arena arena;
};
void mixtures_free(struct mixtures *mixtures);

/* `stack` may be NULL. Refuses a model that has none. */
MUST_CHECK bool mixtures_find(struct mixtures *mixtures, const struct parts_step *step,
                              const char *stack);
/* The objects of the config that have the stack's settings, or else the top. */
const string_list *mixtures_homes(const struct mixtures *mixtures);

/* Each adds the edits to the step. */
/* experts_keep.c: `list` is a selector, or JSON with a list for each layer. */
MUST_CHECK bool experts_keep(struct mixtures *mixtures, const struct parts_step *step,
                             const char *list, bool is_json);
/* experts_store.c: `*count` is that of the mixtures that change. */
MUST_CHECK bool experts_store(struct mixtures *mixtures, const struct parts_step *step, bool fuses,
                              size_t *count);
/* expert_settings.c: for the `kept` of each. */
MUST_CHECK bool expert_settings_follow(struct mixtures *mixtures, const struct parts_step *step);
