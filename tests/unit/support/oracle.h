/* What a scenario's actions should leave. It does without stfs, which could agree with itself. */
#pragma once

#include "support/actions.h"

enum { ACTIONS_MAX = 32 };

/* The history as the user sees it. */
struct timeline {
    size_t state_after[ACTIONS_MAX + 1]; /* for each step's number, a position in `states` */
    size_t done, undone;
    bool step_is_open;
};

/* Each array has an entry for the start, and one for each action after it. */
struct prediction {
    size_t action_count;
    struct snapshot states[ACTIONS_MAX + 1];
    struct timeline timelines[ACTIONS_MAX + 1];
};

/* Goes on from `states[0]`. */
void predict(struct prediction *prediction, const struct action *actions);
void prediction_free(struct prediction *prediction);
