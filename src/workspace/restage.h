/* Taking up the edits that an earlier mount left. Needs the gate. */
#pragma once

#include "workspace/open.h"

/*
 * Replays the attached journal over a fresh mirror. One of an older format, or in another layout
 * than the mount wants, is written afresh. A damaged one is refused, unless the options ask for
 * what can be saved of it.
 */
MUST_CHECK bool restage_edits(struct workspace *ws, const struct opening *opening);
