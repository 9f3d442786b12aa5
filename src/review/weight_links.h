/* What a commit over a model would reach through symlinks, which the mount does not show. */
#pragma once

#include "layout/layout.h"

/* Adds problems and warnings to the plan. The layout is for a commit over the source. */
MUST_CHECK bool review_links(struct plan *plan, const struct layout *layout);
