/*
 * Writing a draft's changes to the stage, in the format that docs/dev/staging.md specifies. All of
 * it needs the gate.
 */
#pragma once

#include "draft/change.h"

/* What a journal's first record says. */
struct journal_head {
    bool present;
    bool on_output; /* its edits apply to the output, which an earlier commit made */
    bool tree;
    char model[NAME_MAX + 1]; /* with `on_output`: the file that names the model */
    bool as_released;         /* the edits began in format 1; see journal/v1/v1.h */
};

struct journal {
    struct stage *stage;
    struct staged_store staged_files;
    bool bound;           /* it names the source's fingerprint, or is about to */
    uint64_t last_number; /* of the expressions */
    /*
     * An expression or a staged file that bears this stamp is defined in the journal already. A new
     * stamp makes each be defined again when it is next used, which a replay tolerates.
     */
    uint64_t stamp;
};

void journal_init(struct journal *journal, struct stage *stage);
/* After the stage has got another journal, or has lost its own. */
void journal_restart(struct journal *journal);

/* Appends a change as a whole or not at all. `head` is what a new journal starts with. */
MUST_CHECK bool journal_append(struct journal *journal, const struct journal_head *head,
                               const struct source *source, const struct change *change);
/* Records one call of history_forget_one(). */
MUST_CHECK bool journal_forget(struct journal *journal);

/*
 * Appends the records of a new journal that holds just this change, for stage_prepare_next(). With
 * a NULL source, the change must not depend on one.
 */
MUST_CHECK bool journal_compose(struct journal *journal, const struct journal_head *head,
                                const struct source *source, const struct change *change,
                                struct buf *records);
