/*
 * Changing a content, and keeping the journal truthful about it.
 *
 * The journal learns that a content is open for writing before its data file is touched, and that
 * it is closed only after the last write. So a crash can leave half a write, but never unnoticed.
 */
#pragma once

#include "model/content.h"

/* These change the bytes. The content has its id and stage, is held, and has a writer. */
MUST_CHECK bool staging_write(struct content *content, const void *data, size_t size,
                              uint64_t offset);
MUST_CHECK bool staging_truncate(struct content *content, uint64_t size);
/* Reserves disk space, so that later writes to the range cannot run out of it. */
MUST_CHECK bool staging_allocate(struct content *content, uint64_t offset, uint64_t size);
/* Copies what is left of the base into the data file. */
MUST_CHECK bool staging_flatten(struct content *content);

/* Brings the journal up to date, so that the content survives a kill. */
MUST_CHECK bool staging_record(struct content *content);
/* Syncs the data file. Changes no field, so that it can run while others read. */
MUST_CHECK bool staging_sync_data(struct content *content);
/* Notes how that went. A stage_sync() after it makes the content survive power loss. */
MUST_CHECK bool staging_record_sync(struct content *content, bool succeeded);

/* The record that describes a content without a base, for another journal. */
void staging_describe(struct buf *out, const struct content *content);
/* Applies a "state" record, whose id has been read. */
MUST_CHECK bool staging_replay(struct content *content, struct record *record, bool same_boot);
/* After a replay: makes the data file fit what the journal says. */
MUST_CHECK bool staging_settle(struct content *content);

/* Takes a content out of the stage. Those who hold it can go on using it. */
void staging_drop(struct content *content);
/* Frees the disk space of a dropped content, once the journal has recorded that it is gone. */
void staging_reclaim(struct content *content);
