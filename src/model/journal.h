/* Writing a workspace's edits to its journal. Needs the gate and the exclusive lock. */
#pragma once

#include "model/workspace.h"

/* A record that starts with a verb and a path. Add any further words, then journal_write() it. */
struct buf journal_start(const char *verb, const struct node *folder, const char *name);
void journal_add_path(struct buf *record, const struct node *folder, const char *name);
void journal_add_spec(struct buf *record, const struct spec *spec);
/* Does nothing during a replay. Once it has worked, apply the edit or freeze the workspace. */
MUST_CHECK bool journal_write(struct workspace *ws, struct buf *record);
/* The same, for records that have been ended. */
MUST_CHECK bool journal_append(struct workspace *ws, struct buf *record);

/* Gives a content the id that the record just written names: one more than the last. */
void journal_give_id(struct workspace *ws, struct content *content);

/* A journal's first record. `output_model` names the model's file if the edits are to an output. */
void journal_describe_model(struct buf *out, const struct workspace *ws, const char *output_model);
