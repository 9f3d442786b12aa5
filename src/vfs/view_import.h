/* From a file that was written into a view to a tensor. */
#pragma once

#include "vfs/inputs.h"
#include "vfs/vfs.h"

/*
 * Imports a file if it is an input that has changed, as a part of the step of `process`, or with
 * NULL of the caller's. Fails if it is malformed. Takes the gate.
 */
MUST_CHECK bool import_written(struct vfs *vfs, struct node *input, const struct process *process,
                               struct vfs_changes *changes);

/* The rest needs the gate. */
/* Adds the effects that set a place's tensor from a file. Fails as a format's `import` does. */
MUST_CHECK bool import_effects(struct change *change, struct vfs *vfs, struct view_place place,
                               const struct byte_reader *input);
/* The two files of a place's tensor. */
struct vfs_changes import_changes(const struct vfs *vfs, struct view_place place);
/* Removes a file if it is a spent input, and has no writers but the caller's own. */
void import_tidy(struct vfs *vfs, const struct node *input, unsigned own_writers);
