/* The text of a formula, as a tree. */
#pragma once

#include "tensor/operation.h"
#include "tensor/reduction.h"

enum { FORMULA_LENGTH_MAX = 1000, FORMULA_DEPTH_MAX = 32, VARIABLES_MAX = 64 };

enum syntax_kind {
    SYNTAX_NUMBER,
    SYNTAX_X,
    SYNTAX_LAYER,
    SYNTAX_LAYERS,
    SYNTAX_VARIABLE,
    SYNTAX_OPERATION,
    SYNTAX_RANDN,
    SYNTAX_OUTER,
    SYNTAX_PRODUCT,
    SYNTAX_REDUCTION, /* REDUCE_RMS stands for std */
};

struct syntax_node {
    enum syntax_kind kind;
    const char *place; /* in the text */
    const struct syntax_node *operands[OPERANDS_MAX];
    size_t operand_count;

    double number;
    /* Of a variable among the names; or of the first result that it stores, among all of those. */
    size_t position;
    enum operation operation;
    enum reduction_rule rule;
    bool has_axis, keeps_axes;
    int axis;
};

struct syntax {
    const char *text;
    const struct syntax_node *root;
    size_t result_count;
    uint64_t used_variables; /* a bit for each */
    unsigned used_kinds;     /* likewise */
    struct arena arena;
};

/* `names` are those of the variables. It keeps `text`. Fails with EINVAL. Free it either way. */
MUST_CHECK bool syntax_parse(struct syntax *syntax, const char *text, const string_list *names);
void syntax_free(struct syntax *syntax);
#define AUTO_SYNTAX CLEANUP(syntax_free)

static inline bool syntax_uses(const struct syntax *syntax, enum syntax_kind kind)
{
    return syntax->used_kinds >> kind & 1;
}

/* Fails with EINVAL unless a variable can have this name. */
MUST_CHECK bool syntax_check_name(const char *name);
/* Puts the place in front of the last failure. Returns NULL. */
void *syntax_blame(const struct syntax *syntax, const char *place);
