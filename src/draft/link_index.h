/* Finding the symlinks that name a path, so that a rename need not look at every tie. */
#pragma once

#include <sys/queue.h>

#include "draft/tree.h"

/* All zeros is an empty one. */
struct link_index {
    void *lists; /* by the path that they name */
};

struct link_entry {
    struct node *link;
    struct link_list *list;
    LIST_ENTRY(link_entry) peers;
};

/* Take a symlink out before its text or its path changes, and add it again afterwards. */
MUST_CHECK bool link_index_add(struct link_index *index, struct node *link);
void link_index_remove(struct link_index *index, struct node *link);

/* The symlinks whose text spells `path`. */
const struct link_entry *link_index_first(const struct link_index *index, const char *path);
#define LINKS_EACH(each, index, path)                                             \
    for (const struct link_entry *(each) = link_index_first(index, path); (each); \
         (each) = LIST_NEXT(each, peers))
