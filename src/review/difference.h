/* In what a plan's tensors differ from its source's, other than in their values. */
#pragma once

#include "plan/plan.h"

struct tensor_difference {
    bool in_shapes; /* also if one was added or removed */
    bool in_names, in_specs, in_sizes;
};

struct tensor_difference tensor_difference_of(const struct plan *plan);
