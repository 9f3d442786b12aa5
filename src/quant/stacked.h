/* MLX has the like weights of all experts of a layer in one tensor, under another name. */
#pragma once

#include "model/model.h"

/* Each such tensor has the place of its first expert. `stacked` starts empty; free it either way.
 */
MUST_CHECK bool stack_experts(struct model *stacked, const struct model *model);
