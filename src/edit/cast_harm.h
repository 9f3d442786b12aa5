/* What a cast ruins, as notes that hold the commit. */
#pragma once

#include "plan/plan.h"
#include "tensor/losses.h"

struct cast_harm {
    struct plan *plan;
    const bool *chosen; /* for each tensor of the plan; NULL for all */
    const struct dtype *to;
    double kept; /* the share of the staged merges' change that the cast leaves */
};

/* Fills in `kept`. */
MUST_CHECK bool cast_harm_measure(struct cast_harm *harm);
/* Adds to the notes of the tensor at that position, whose cast has these losses. */
MUST_CHECK bool cast_harm_note(const struct cast_harm *harm, size_t position,
                               const struct losses *losses, const char **notes);
