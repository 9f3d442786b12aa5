/* Taking up the edits that an earlier mount left in the stage. */
#pragma once

#include "draft/history.h"
#include "journal/journal.h"

struct resuming {
    struct journal *journal;
    struct draft *draft; /* a fresh mirror of the source, in the layout of the journal's head */
    struct history *history;
    bool trust_times; /* the source's times may have changed */
    /*
     * If set, what cannot be replayed is named in a notice and counted here, and the rest goes on
     * without a history. A file that depends on it has lost its bytes. The stage must be read-only.
     */
    size_t *losses;
};

/*
 * Replays the attached journal, whose head has been read. Fails with ESTALE if the source has
 * changed, with ENOTSUP if it takes a newer stfs, and with EINVAL for damage. A journal of an older
 * format gives no history, and must be written afresh before any change is added to it. Needs the
 * gate.
 */
MUST_CHECK bool journal_resume(const struct resuming *resuming);

/* Without replaying it: false only if the journal never gave anything a scratch file's name. */
bool journal_may_hold_scratch(struct stage *stage);
