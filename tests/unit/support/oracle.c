#include "support/oracle.h"

#include <fnmatch.h>

#include "support/harness.h"

static bool is_of_tensor(const struct item *item, const char *pattern)
{
    char name[PATH_MAX];
    if (is_scratch(item))
        return false;
    SUCCEEDS(path_format(name, "%.*s", stem_length(item->path), item->path));
    return fnmatch(pattern, name, 0) == 0;
}

/* Only for tensors that have kept their names. */
static void discard(struct snapshot *state, const struct snapshot *source, const char *pattern)
{
    VEC_EACH (item, &source->items) {
        if (!is_of_tensor(item, pattern))
            continue;
        snapshot_remove(state, item->path);
        buf_add(&snapshot_add(state, "%s", item->path)->bytes, item->bytes.data,
                item->bytes.length);
    }
}

static void undo(struct timeline *timeline, const struct action *action)
{
    size_t *from = action->verb == UNDO ? &timeline->done : &timeline->undone;
    size_t *to = action->verb == UNDO ? &timeline->undone : &timeline->done;
    REQUIRE(action->size <= *from);
    *from -= action->size;
    *to += action->size;
}

/* `state` is what the action leaves. */
static void enter(struct timeline *timeline, const struct action *action, size_t state)
{
    bool begins_step = is_command(action) || (!timeline->step_is_open && action->verb != SYNC);
    if (begins_step) {
        timeline->done++;
        timeline->undone = 0;
        timeline->step_is_open = true;
    }
    if (timeline->done)
        timeline->state_after[timeline->done] = state;
}

void predict(struct prediction *prediction, const struct action *actions)
{
    for (const struct action *action = actions; action->verb != END; action++) {
        size_t now = ++prediction->action_count;
        REQUIRE(now <= ACTIONS_MAX);
        struct snapshot *state = &prediction->states[now];
        struct timeline *timeline = &prediction->timelines[now];
        *timeline = timeline[-1];
        if (action->verb == UNDO || action->verb == REDO) {
            undo(timeline, action);
            *state = snapshot_copy(&prediction->states[timeline->state_after[timeline->done]]);
        } else {
            enter(timeline, action, now);
            *state = snapshot_copy(state - 1);
        }
        if (action->verb == DISCARD)
            discard(state, &prediction->states[0], action->path);
        else if (action->verb <= CAST)
            act_on_snapshot(state, action);
        if (is_command(action) || action->ends_step)
            timeline->step_is_open = false;
    }
}

void prediction_free(struct prediction *prediction)
{
    for (size_t i = 0; i <= prediction->action_count; i++)
        snapshot_free(&prediction->states[i]);
}
