#pragma once

#include "commit/plan.h"

/* Fills in the metadata of a plan that has its tensors, from `__metadata__.json` and the ties. */
MUST_CHECK bool plan_metadata(struct plan *plan, const struct workspace *ws);
