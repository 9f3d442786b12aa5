/* The numbered layers of a model, such as model.layers.N.*, and the settings that count them. */
#pragma once

#include "parts/config.h"

enum { LAYERS_MAX = 4096 };

struct layer_stack {
    const char *name; /* with its last dot */
    uint64_t count;   /* one more than its highest number */
};

/* All zeros is an empty one. */
struct stacks {
    VEC(struct layer_stack) all;
    struct map by_name;
    struct arena arena;
};
void stacks_free(struct stacks *stacks);

/* Notes the stack of a tensor or a tie, if it is in one. */
MUST_CHECK bool stacks_add(struct stacks *stacks, const char *name);
/* The one that `prefix` names, or with NULL the only one. Refuses with a list of them. */
MUST_CHECK const struct layer_stack *stacks_choose(const struct stacks *stacks, const char *prefix);
/* What follows the number and its dot, or NULL if the name is not in the stack. */
const char *stack_rest(const struct layer_stack *stack, const char *name, uint64_t *layer);

/* How a config counts a stack. All zeros is an empty one. */
struct stack_counts {
    VEC(const struct config_entry *) counts;
    string_list homes; /* the objects that have the stack's settings */
    uint64_t own;      /* its layers, without those at the end that predict further tokens */
    const struct layer_stack *sharer; /* another stack that the first count speaks for too */
};
void stack_counts_free(struct stack_counts *counts);

/* `homes` stays empty if the config does not describe the stack. */
MUST_CHECK bool stack_counts_find(struct stack_counts *counts, const struct model_config *config,
                                  const struct stacks *stacks, const struct layer_stack *stack);
/* Whether the entry counts any of the stacks. */
bool stacks_have_count(const struct stacks *stacks, const struct config_entry *entry);
/*
 * The entry's path below one of the homes, or NULL if it is not a setting of that stack: one of
 * another tower or half, or outside the homes.
 */
const char *stack_setting_path(const struct stack_counts *counts, const struct model_config *config,
                               const struct layer_stack *stack, const struct config_entry *entry);

typedef VEC(uint64_t) number_list;
/* Appends the numbers below `count` that a selector of one axis names. Refuses if there are none.
 */
MUST_CHECK bool numbers_select(number_list *numbers, const char *selector, uint64_t count);
