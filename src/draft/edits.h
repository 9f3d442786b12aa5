/*
 * What each edit means, as effects added to a change. These check, and fail with the errno that
 * the system call would have, but change nothing. They need the gate.
 */
#pragma once

#include "draft/ties.h"

/* A file with these bytes, or with NULL a folder. */
MUST_CHECK bool edit_create(struct change *change, const struct draft *draft,
                            const struct node *folder, const char *name, mode_t mode,
                            struct expr *bytes);
MUST_CHECK bool edit_make_link(struct change *change, const struct draft *draft,
                               struct node *folder, const char *name, const char *target);
MUST_CHECK bool edit_remove(struct change *change, const struct draft *draft,
                            struct typed_ties *typed, const struct node *node);
MUST_CHECK bool edit_rename(struct change *change, const struct draft *draft,
                            struct typed_ties *typed, struct node *node, const struct node *folder,
                            const char *name);

/* A tensor as a command or a view makes it. */
struct tensor_value {
    const char *name;
    const struct spec *spec;
    struct expr *bytes;
    const char *notes; /* see draft/warning.h; may be NULL */
};

/*
 * Sets the NAME.bin at `path` and its NAME.json together. If a tensor is there, it stays the same
 * tensor. With `in_place`, the caller must tell the kernel that the two files have changed.
 */
MUST_CHECK bool edit_set_tensor(struct change *change, const struct draft *draft, const char *path,
                                struct tensor_value value, bool in_place);
/* The same for a new tensor, at a path that is free or that the change has just freed. */
MUST_CHECK bool edit_add_tensor(struct change *change, const char *path, struct tensor_value value);
