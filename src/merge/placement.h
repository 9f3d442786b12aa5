/* Finding the tensor that each patch of an adapter changes, and the way round that it is stored. */
#pragma once

#include "merge/adapter.h"
#include "plan/plan.h"

/* Sets each `position`, or leaves it NOT_FOUND. Fails with EINVAL if a patch could have several. */
MUST_CHECK bool place_patches(struct adapter *adapter, const struct plan *plan,
                              const char *model_type);

/* orientation.c: sets `transposed` for a placed low-rank patch, or says why it does not fit. */
struct orientations {
    struct map usual, transposed; /* the modules that have a layer which is stored that way round */
    bool has_conv1d, has_usual;   /* among the adapter's layers */
    struct arena arena;
};
MUST_CHECK bool orientations_survey(struct orientations *found, const struct adapter *adapter,
                                    const struct plan *plan);
MUST_CHECK bool orient_patch(const struct orientations *found, struct patch *patch,
                             const char *name, const struct spec *weight);
void orientations_free(struct orientations *found);
