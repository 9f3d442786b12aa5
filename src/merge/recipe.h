/* What a merge is to do: as it was typed, and as it is understood. */
#pragma once

#include "base/buf.h"

/* Each list holds what was given with one flag, so that a repetition can be refused. */
struct merge_words {
    string_list others, adapters, bases; /* absolute, by the time that a workspace sees them */
    string_list methods, weights, densities, seeds, experts;
    bool overlap;
};

enum merge_method {
    METHOD_MEAN,
    METHOD_SLERP,
    METHOD_TASK_ARITHMETIC,
    METHOD_TIES,
    METHOD_DARE_LINEAR,
    METHOD_DARE_TIES,
    METHOD_LORA,
};
const char *method_name(enum merge_method method);

static inline bool method_is_dare(enum merge_method method)
{
    return method == METHOD_DARE_LINEAR || method == METHOD_DARE_TIES;
}

static inline bool method_has_density(enum merge_method method)
{
    return method == METHOD_TIES || method_is_dare(method);
}

/* Whether it works on each model's differences from a base. */
static inline bool method_has_base(enum merge_method method)
{
    return method == METHOD_TASK_ARITHMETIC || method_has_density(method);
}

/* How one pair of factors holds those of all experts. The first of each is for not said. */
struct expert_layout {
    enum expert_order { ORDER_UNKNOWN, ORDER_RANK_MAJOR, ORDER_GROUPED } order; /* of B's columns */
    enum expert_turn { TURN_UNKNOWN, TURN_PLAIN, TURN_TRANSPOSED } turn;        /* of B A */
};
enum expert_order expert_order_named(const char *name);
const char *expert_turn_name(enum expert_turn turn);

struct recipe {
    enum merge_method method;
    string_list inputs; /* the OTHERs, or the adapter; borrowed from the words */
    const char *base;   /* NULL for TARGET */
    double *weights;    /* one for each input */
    bool has_weights;   /* they were given */
    double density;
    uint64_t seed;
    struct expert_layout experts;
    bool overlap;
};

/* Fails with EINVAL, saying what to type instead. Free the recipe either way. */
MUST_CHECK bool recipe_read(struct recipe *recipe, const struct merge_words *words);
/* The value of a flag such as --weight. */
MUST_CHECK bool recipe_read_number(const char *text, const char *flag, double *number);
void recipe_free(struct recipe *recipe);
#define AUTO_RECIPE CLEANUP(recipe_free)

/* Gives an input no weight, and in a mean shares its weight out among the others and TARGET. */
void recipe_leave_out(struct recipe *recipe, size_t input);
/* What the weights of a mean leave for TARGET. */
double recipe_own_share(const struct recipe *recipe);
/* Appends the arguments as they could be typed, each after a space, for the summary of a step. */
void buf_recipe(struct buf *out, const struct recipe *recipe);
