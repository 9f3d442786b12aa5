/* Whether one size could have changed because others did, by the formulas that models use. */
#pragma once

#include "base/util.h"

struct shift {
    uint64_t before, after;
};

/* `cause` may lack a side, which is 0 then. */
bool shift_follows(struct shift effect, struct shift cause);
/* The two causes may be the same. */
bool shift_follows_both(struct shift effect, struct shift one, struct shift other);
