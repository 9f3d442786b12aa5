/* What the commands on layers, experts and other models' tensors work with. It needs the gate. */
#pragma once

#include "edit/files.h"
#include "edit/other_models.h"
#include "edit/rework.h"
#include "parts/stacks.h"

struct parts_step {
    const struct plan *plan;
    struct rework *rework;
    struct edited_files *files;
    struct other_models *others;
};

/* A stack of TARGET or of another model, with its config. All zeros is an empty one. */
struct stack_source {
    const struct plan *plan;
    struct other_model *other; /* NULL for TARGET */
    struct named_spec *roles;  /* for each tensor of the plan */
    struct stacks stacks;
    const struct layer_stack *stack;
    const char *prefix; /* of its component */
    struct model_config config;
    struct stack_counts counts;
};
void stack_source_free(struct stack_source *source);

/* Start with `plan` and `other`. Fills in the roles and the stacks. */
MUST_CHECK bool stack_source_survey(struct stack_source *source);
/* Fills in the rest. A NULL stack, from a failure, fails. */
MUST_CHECK bool stack_source_choose(struct stack_source *source, const struct layer_stack *stack,
                                    struct edited_files *files);

/* Gives a tensor of the plan only those indices of an axis, each of which stands for `width`. */
MUST_CHECK bool step_take_indices(const struct parts_step *step, const struct planned *tensor,
                                  size_t axis, const number_list *indices, uint64_t width);
/* Adds a tensor of the source under `name`. Another model's must have been secured. */
MUST_CHECK bool step_copy(const struct parts_step *step, const struct other_model *other,
                          const struct planned *tensor, const char *name, const char *notes);
/* Refuses another model if just one of it and TARGET is GGUF. */
MUST_CHECK bool step_check_same_names(const struct parts_step *step,
                                      const struct other_model *other);
