/*
 * Keeping the journal truthful about a layer. All of it needs the gate.
 *
 * The journal learns that a layer is open before its data file is touched, and that it is closed
 * only after the last write. So a crash can leave half a write, but never unnoticed.
 */
#pragma once

#include "stage/staged_file.h"

/* The bits of a "state" record's flags. Format 1 has these too. */
enum { STATE_OPEN = 1, STATE_SUSPECT = 2, STATE_SYNCED = 4, STATE_HAS_DATA_FILE = 8 };
/* Format 1 lacks this one, and has other uses for 16 and 32. */
enum { STATE_BORROWED = 64 };

/* Appends the record that says all there is to say of a layer, for a journal that is new to it. */
void layer_describe(struct buf *out, struct layer *layer);
/* Brings the journal up to date on a placed layer, so that it survives a kill. */
MUST_CHECK bool layer_record(struct layer *layer);
/* Says whether its writer may have more to write, and records that. */
MUST_CHECK bool layer_set_open(struct layer *layer, bool open);
/* Withdraws the journal's word that the layer is whole, before its data file is touched. */
MUST_CHECK bool layer_begin_change(struct layer *layer);
/* After a failed write or sync. */
void layer_distrust(struct layer *layer);
/* The user vouches for it. */
MUST_CHECK bool layer_trust(struct layer *layer);

/* Syncs the data file and records that. A stage_sync() after it makes it survive power loss. */
MUST_CHECK bool layer_sync(struct layer *layer);

/* The fields of a "state" record that come before its runs of blocks. */
struct layer_state {
    uint64_t flags, size, limit;
    int64_t mtime;
};
struct layer_state layer_state_read(struct record *record);
/* Applies a state, and the runs that are left in the record. */
MUST_CHECK bool layer_replay(struct layer *layer, struct layer_state state, struct record *runs,
                             bool same_boot);
/* After a replay: seals the layer, and fits the file of one that a crash cut off, or marks it lost.
 */
MUST_CHECK bool layer_settle(struct layer *layer);
