/* The files beside a model, such as its config, as one step reads and writes them. Needs the gate.
 */
#pragma once

#include "draft/change.h"
#include "workspace/workspace.h"

/* Start with the first three, and zeros. Paths are below the model's folder. */
struct edited_files {
    struct workspace *ws;
    struct change *change;
    bool dry_run;

    bool is_open;
    struct companions companions;
    VEC(struct edited_file) seen;
};
void files_free(struct edited_files *files);

/* NULL on failure. */
MUST_CHECK struct companions *files_companions(struct edited_files *files);
/* Whether the model lies in a model folder, and is saved with it. */
MUST_CHECK bool files_are_saved(struct edited_files *files, bool *are_saved);

/* With the staged edits, and those of this step. Leaves `text` without data if there is none. */
MUST_CHECK bool files_read(struct edited_files *files, const char *path, struct buf *text);
/*
 * Adds the effects, unless the file says that already. A `text` without data removes it. Fails with
 * EINVAL if no commit could save the file.
 */
MUST_CHECK bool files_write(struct edited_files *files, const char *path, const struct buf *text);

/* Copies a text into the stage. The result is sealed. */
MUST_CHECK struct expr *stage_text(struct workspace *ws, const struct buf *text);
