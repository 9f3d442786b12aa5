/* Placing an image model's adapter by the rules of arch/image_names.h. */
#pragma once

#include "arch/image_names.h"
#include "merge/adapter.h"
#include "plan/plan.h"

/* Places the patches that those know, and splits one whose rows lie in several places of TARGET. */
MUST_CHECK bool place_image_patches(struct adapter *adapter, const struct plan *plan);

/* The name of the tensor that a patch changes, with any prefix of kohya's. */
MUST_CHECK const char *patch_full_name(const struct patch *patch, struct arena *arena);
/* Leaves a patch only that share of its change's rows. Fails with EINVAL if it cannot be split. */
MUST_CHECK bool patch_take_rows(struct patch *patch, struct row_share share, struct arena *arena);
/* The same for a tensor. */
MUST_CHECK const struct tensor *tensor_take_rows(const struct tensor *tensor,
                                                 struct row_share share, struct arena *arena);
