/* The system calls that change names, on behalf of work_caller(). Needs the gate. */
#pragma once

#include "workspace/workspace.h"

/* An empty file, or a folder, as `mode` says. */
MUST_CHECK struct node *directory_make(struct workspace *ws, struct node *folder, const char *name,
                                       mode_t mode);
MUST_CHECK struct node *directory_make_link(struct workspace *ws, struct node *folder,
                                            const char *name, const char *target);
MUST_CHECK bool directory_remove(struct workspace *ws, struct node *node);
MUST_CHECK bool directory_rename(struct workspace *ws, struct node *node, const struct node *folder,
                                 const char *name);

/* Any other change that such a call stands for. */
MUST_CHECK bool directory_apply(struct workspace *ws, struct change *change);
