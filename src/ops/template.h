/* Names and parts as `stfs set` takes them: NAME or NAME@SELECTOR, with {} for any text. */
#pragma once

#include "plan/plan.h"

#define PLACEHOLDER "{}"

/* The tensor that has this name, or that the tie of this name leads to; or NULL. */
const struct planned *plan_find_tied(const struct plan *plan, const char *name);

struct named_part {
    const char *name; /* of the tensor or the tie */
    const struct planned *tensor;
    const char *selector; /* NULL for all of it */
};

/* The longest name wins. `tensor` is NULL if there is none. Fails only without memory. */
MUST_CHECK bool template_find_part(struct named_part *part, const struct plan *plan,
                                   const char *text, struct arena *arena);

/* Appends each text for {} that makes `template` a part of a tensor, or failing that of a tie. */
MUST_CHECK bool template_match(const char *template, const struct plan *plan, string_list *texts,
                               struct arena *arena);
/* With a NULL `text`, the template stays as it is. */
MUST_CHECK const char *template_fill(const char *template, const char *text, struct arena *arena);
