/*
 * Keeping the journal truthful about a staged file. All of it needs the gate.
 *
 * The journal learns that a staged file is open before its data file is touched, and that it is
 * closed only after the last write. So a crash can leave half a write, but never unnoticed.
 */
#pragma once

#include "stage/staged_file.h"

/* The bits of a "state" record's flags. Format 1 has these too. */
enum { STATE_OPEN = 1, STATE_SUSPECT = 2, STATE_SYNCED = 4, STATE_HAS_DATA_FILE = 8 };
/* Format 1 lacks this one, and has other uses for 16 and 32. */
enum { STATE_BORROWED = 64 };

/* Appends the record that says all of a staged file, for a journal that is new to it. */
void staged_describe(struct buf *out, struct staged_file *staged);
/* Brings the journal up to date on a placed staged file, so that it survives a kill. */
MUST_CHECK bool staged_record(struct staged_file *staged);
/* Says whether its writer may have more to write, and records that. */
MUST_CHECK bool staged_set_open(struct staged_file *staged, bool open);
/* Withdraws the journal's word that the staged file is whole, before its data file is touched. */
MUST_CHECK bool staged_begin_change(struct staged_file *staged);
/* If not, staged_begin_change() touches only the staged file, and a shared gate will do. */
bool staged_change_needs_stage(const struct staged_file *staged);
/* After a failed write or sync. */
void staged_distrust(struct staged_file *staged);
/* The user vouches for it. */
MUST_CHECK bool staged_trust(struct staged_file *staged);

/* Syncs the data file and records that. A stage_sync() after it makes it survive power loss. */
MUST_CHECK bool staged_sync(struct staged_file *staged);

/* The fields of a "state" record that come before its runs of blocks. */
struct staged_state {
    uint64_t flags, size, limit;
    int64_t mtime;
};
struct staged_state staged_state_read(struct record *record);
/* Applies a state, and the runs that are left in the record. */
MUST_CHECK bool staged_replay(struct staged_file *staged, struct staged_state state,
                              struct record *runs, bool same_boot);
/* After a replay: seals it. If a crash cut it off, fits its data file or marks it lost. */
MUST_CHECK bool staged_settle(struct staged_file *staged);
