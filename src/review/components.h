/* A pipeline's components, held against the model_index.json that a commit would leave. */
#pragma once

#include "plan/plan.h"

/* Finds the components that the plan drops, and blames one that is only half removed. */
MUST_CHECK bool review_components(struct plan *plan, bool force);
