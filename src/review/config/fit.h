/*
 * Whether a component's tensors still fit its config and its tokenizer.
 *
 * stfs has no model's code. It takes the source as a sample of what the config asks for, and checks
 * that each change of one side has its match on the other. What never fitted is not blamed.
 */
#pragma once

#include "review/companion_text.h"
#include "review/config/outline.h"
#include "review/config/recoded.h"
#include "review/config/statements.h"

struct fit {
    struct review *review;
    struct plan *plan;            /* the review's */
    const char *prefix;           /* of the config's path, and of the names of its tensors */
    const char *shown_as;         /* the config */
    struct statements statements; /* none if there is no config, or it is another model's */
    struct recoded recoded;
    struct outline outline; /* empty if no name, shape or setting has changed */

    /* By name, the first such matrix of the plan and of the source, or NULL. */
    const struct planned *embedding, *head;
    const struct tensor *old_embedding, *old_head;

    const char *model_type;  /* the source's, if there is an outline; may be NULL */
    size_t earlier_warnings; /* the plan had as many before this component */
    bool is_adapter;
    bool is_rebuilt; /* the edits name another architecture, so the source is no sample of it */
    bool is_strict;  /* a loader builds the model from this config, and expects each tensor */
    bool has_new_placement; /* the config gives layers other kinds than it did */
    bool has_placement;     /* it gives them kinds at all */
};

/* Whether a layer may rightly have other tensors than the one had that was in its place. */
static inline bool fit_allows_other_kind(const struct fit *fit, uint32_t member)
{
    return member != NOT_FOUND &&
           (fit->has_new_placement ||
            (!fit->has_placement && outline_is_at_moved_end(&fit->outline, member)));
}

#define fit_warn_at(fit, path, ...) plan_warn((fit)->plan, WARNING_CONFIG, path, __VA_ARGS__)
#define fit_warn(fit, ...) fit_warn_at(fit, (fit)->shown_as, __VA_ARGS__)

/* For what a model has few of. It drops the rest, so that comparing all with all stays quick. */
#define FEW(type, most)   \
    struct {              \
        type items[most]; \
        size_t count;     \
    }
#define FEW_ADD(few, ...)                                                                         \
    ((few)->count < COUNT_OF((few)->items) ? (void)((few)->items[(few)->count++] = (__VA_ARGS__)) \
                                           : (void)0)

/* What comes of a tensor that is missing. */
static inline const char *fit_lack(const struct fit *fit)
{
    return source_is_gguf(fit->plan->source) ? "llama.cpp would refuse the model or run another"
                                             : "a loader would fill it with random weights";
}

/* Some checks would only repeat in other words what others have found. */
static inline bool fit_has_warned(const struct fit *fit)
{
    return fit->plan->warnings.count > fit->earlier_warnings;
}

static inline bool is_untouched(const struct planned *tensor)
{
    return tensor->was && !planned_is_modified(tensor);
}

/* Each is in a file here, and has a row in checks.c. */
typedef bool fit_check(struct fit *fit);
MUST_CHECK fit_check fit_gaps, fit_lost_settings, fit_positions, fit_relations, fit_quantisation,
    fit_layer_counts, fit_lists, fit_tensors, fit_switches, fit_sizes, fit_shapes, fit_tokens,
    fit_ties, fit_dtype;
