/* Finding the symlinks that name a path, so that a rename need not look at every tie. */
#pragma once

#include "draft/tree.h"

/* All zeros is an empty one. */
struct link_index {
    void *lists; /* by the path that they name */
};

struct link_entry {
    struct node *link;
    struct link_list *list;
    struct link_entry *previous, *next;
};

/* Take a symlink out before its text or its path changes, and add it again afterwards. */
MUST_CHECK bool link_index_add(struct link_index *index, struct node *link);
void link_index_remove(struct link_index *index, struct node *link);

/* The first of the symlinks whose text spells `path`, or NULL. */
const struct link_entry *link_index_find(const struct link_index *index, const char *path);
