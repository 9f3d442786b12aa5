/* Whether what a review has found lets the commit go on. */
#pragma once

#include "plan/plan.h"

/* Both report what is in the way as notices, and then fail with EINVAL. */
MUST_CHECK bool hold_for_problems(const struct plan *plan);
MUST_CHECK bool hold_for_warnings(const struct plan *plan, warning_set accepted);

/* The kinds of the plan's warnings that are not accepted. */
warning_set hold_kinds(const struct plan *plan, warning_set accepted);
