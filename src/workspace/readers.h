/*
 * Counting the open files of a mount, each of which may go on reading the source's bytes. A commit
 * in place needs there to be none, and keeps new ones waiting, as a lease does for the file itself.
 */
#pragma once

#include "workspace/workspace.h"

/* Before a file is opened, without the gate. Fails with EINTR if the caller gives up waiting. */
MUST_CHECK bool readers_enter(struct workspace *ws);
void readers_leave(struct workspace *ws);

/* Needs the gate, and lasts at most as long as that is held. Fails with EBUSY if a file is open. */
MUST_CHECK bool readers_bar(struct workspace *ws);
/* Does nothing unless they are barred. */
void readers_admit(struct workspace *ws);
