/* Converting many tensors of a plan. */
#pragma once

#include "edit/cast_report.h"
#include "edit/choice.h"

/* Start with the report's `to`, and zeros. */
struct cast_result {
    struct cast_report report;
    string_list names;
    bool *configs_follow; /* for each component; NULL if only a part of the model was chosen */
    struct arena arena;
};
void cast_result_free(struct cast_result *result);

/* Casts the floating-point tensors that are chosen, and notes what that ruins. Needs the gate. */
MUST_CHECK bool cast_plan(struct plan *plan, const struct draft *draft, const struct choice *choice,
                          struct cast_result *result);
/* Appends the members that describe it to an object. */
void json_put_cast(struct buf *out, const struct cast_result *result);
