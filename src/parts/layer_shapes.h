/* What the tensors of a stack's layers say of the places that they can have. */
#pragma once

#include "parts/layer_settings.h"

/* Whether the first layer keeps this tensor for all of them, so that it stays there. */
bool stays_in_first_layer(const struct stack_source *source, const char *name);

/*
 * Refuses a layer that is not there, one of another model that is like none of TARGET's, and one
 * whose tensors go by its place. Needs the kinds, and fills in each pick's `like`.
 */
MUST_CHECK bool layer_shapes_check(struct restacking *restacking);
