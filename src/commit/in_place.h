/*
 * The commit of -o inplace: whether it is possible, and its steps up to the first byte that is
 * written into the model. swap/overwrite.h has the rest, and the invariants. Needs the gate.
 */
#pragma once

#include "layout/layout.h"
#include "workspace/workspace.h"

enum in_place_outcome {
    IN_PLACE_DECLINED, /* nothing has changed, and a notice has said why */
    IN_PLACE_FAILED,   /* nothing has changed */
    IN_PLACE_CUT_OFF,  /* only a recovery can finish it; the workspace must be frozen */
    IN_PLACE_DONE,
};

/*
 * The stage is synced, and `next` is the journal that is to follow. From the first mark on, the
 * files of the plan's source fail every read, and the mount's readers are barred until the caller
 * admits them.
 */
enum in_place_outcome in_place_commit(struct workspace *ws, const struct layout *layout,
                                      struct buf *next, bool backup);

/* Whether the layout changes the bytes of a file, or the list of files. */
bool in_place_has_work(const struct layout *layout);
/* After an ordinary commit that took that long: mentions the option if it would have helped. */
void in_place_suggest(const struct layout *layout, int64_t duration);
