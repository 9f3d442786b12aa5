/* What edits of companions would reach through symlinks, in a commit over the model. */
#pragma once

#include "draft/plan.h"
#include "format/companions.h"

MUST_CHECK bool plan_review_links(struct plan *plan, struct companions *companions);
