/* A pipeline's components, held against the model_index.json that a commit would leave. */
#pragma once

#include "draft/plan.h"
#include "format/companions.h"

/* Finds the components that the plan drops, and blames one that is only half removed. */
MUST_CHECK bool review_components(struct plan *plan, bool force);
/* A component that has been listed or copied in must be complete, or the pipeline would not open.
 */
MUST_CHECK bool review_added_components(struct plan *plan, const struct companions *companions);
