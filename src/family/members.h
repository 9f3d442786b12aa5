/* The tensors that a family's tables ask of one model, and what is done to each. */
#pragma once

#include "family/hparams.h"
#include "family/operand.h"

enum { MEMBER_NAME_SIZE = 160 };

/* A rule in one layer, or outside the layers. */
struct member {
    const struct hparams *hp;
    const struct tensor_rule *rule;
    size_t layer;
    bool is_in_layer;
    bool is_needless; /* a checkpoint may have it, but nothing computes with it */
    char gguf[MEMBER_NAME_SIZE];
};

typedef bool member_visitor(void *context, const struct member *member);
/* Visits the head even if it is tied. */
MUST_CHECK bool members_visit(const struct hparams *hp, member_visitor *visit, void *context);

static inline bool member_is_head(const struct member *member)
{
    return member->rule->only_if == HP_UNTIED;
}

static inline bool member_is_embedding(const struct member *member)
{
    return str_eq(member->gguf, "token_embd.weight");
}

struct member_name {
    char text[MEMBER_NAME_SIZE];
};
/* Its name in transformers. `own` is one of the rule's, whose * becomes the expert if that is
 * given. */
struct member_name member_name(const struct member *member, const char *prefix, const char *own,
                               const uint64_t *expert);
/* What stands before the names of a model's body, going by the name of any tensor in a layer. */
const char *members_find_prefix(const struct hparams *hp, const struct model *model,
                                size_t skipped);
/* Whether a tensor is of a part that llama.cpp does without, such as a vision tower. */
bool name_is_of_other_part(const char *name);

/* An operand without an expression that has its shape in transformers, for one expert. */
struct operand member_shape(const struct member *member);
/* Fails with EINVAL unless the operand has that shape. */
MUST_CHECK bool operand_check_shape(const struct operand *operand, const struct operand *shape,
                                    const char *name);

/* The rule's changes of the values, and of their order within an axis. */
MUST_CHECK bool member_change(const struct member *member, struct operand *operand,
                              unsigned changes);
MUST_CHECK bool member_change_back(const struct member *member, struct operand *operand);
