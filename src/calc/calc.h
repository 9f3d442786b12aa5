/* Staging a formula's values, as one step. Needs the gate. */
#pragma once

#include "calc/results.h"
#include "calc/syntax.h"
#include "calc/variable.h"
#include "edit/files.h"

/* Start with the members up to `others`, and zeros. Add the syntax and the variables. */
struct calculation {
    struct workspace *ws;
    struct plan *plan;
    struct edited_files *files;
    const struct choice *choice;
    struct other_models others;
    struct syntax syntax;
    VEC(struct variable) variables;

    struct subjects subjects;
    struct rounds rounds;
    struct result *shared_results[2]; /* for F32 and for F64 */
    bool has_bytes;                   /* the first round only looks at the shapes */
    struct map warnings;              /* those that the user has been told */
    struct arena arena;
};
void calculation_free(struct calculation *calculation);

/* Checks all that it can first, and in a dry run stops there. Adds the effects to `change`. */
MUST_CHECK bool calculate(struct calculation *calculation, struct change *change);

/* evaluate.c: sets the subject's `after`, unless that has to wait for a later round. */
MUST_CHECK bool evaluate(struct calculation *calculation, struct subject *subject);
/* harm.c: adds to the subjects' notes what will hold the commit. */
MUST_CHECK bool find_harm(struct calculation *calculation);
