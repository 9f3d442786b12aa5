/* Warnings that the tensors have stopped fitting their config, or their own numbering. */
#pragma once

#include "draft/plan.h"
#include "format/companions.h"

/* Only for what was right in the source. The plan's files have been reviewed. */
MUST_CHECK bool plan_review_fit(struct plan *plan, struct companions *companions);
