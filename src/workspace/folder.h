/*
 * Making, removing and renaming a model's companions, by their paths below .as/model. Each is one
 * change, and fails as the system call would. They need the gate. See draft/companion_edits.h.
 */
#pragma once

#include "draft/companion_edits.h"
#include "workspace/workspace.h"

struct model_folder {
    struct workspace *ws;
    struct companions *companions;
};

/* An empty file or a folder, as `mode` says. */
MUST_CHECK struct node *folder_make(struct model_folder folder, const char *path, mode_t mode);
/*
 * Stages the disk's file as `spare`, or an empty one in its place. A writer must open it next.
 * `shown_bytes`, if set, stand for those of the disk's file, or of one that has been written.
 */
MUST_CHECK bool folder_take_over(struct model_folder folder, const char *path,
                                 struct expr *shown_bytes, bool keep_bytes, struct node *spare);
MUST_CHECK bool folder_remove(struct model_folder folder, const char *path);
MUST_CHECK bool folder_rename(struct model_folder folder, const char *from, const char *to);

/* Fails with EROFS, saying how to edit them instead. */
bool fail_as_weights(const char *path);
