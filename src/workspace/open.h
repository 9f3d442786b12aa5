/* Opening a model as a workspace: locks, recovery, damage, and the edits left from earlier. */
#pragma once

#include "open/original.h"
#include "workspace/workspace.h"

enum open_purpose {
    OPEN_TO_MOUNT,
    OPEN_TO_MANAGE, /* for status, commit and discard: takes the stage as it finds it, quietly */
};

struct opening {
    const char *source;
    struct model_options options;
    enum open_purpose purpose;
};

MUST_CHECK struct workspace *workspace_open(const struct opening *opening);
/* Removes a stage that nothing was ever recorded in, and frees the workspace. */
void workspace_close(struct workspace *ws);

/* Whether `opening` names a stage that exists. */
bool workspace_has_stage(const struct opening *opening);
/* For edits that cannot be resumed. A stage that may hold scratch files goes to TARGET.unsaved/. */
MUST_CHECK bool workspace_drop_stage(const struct opening *opening);
