/* The names and tensors that a discard concerns. Private to restore.c. */
#pragma once

#include "draft/draft.h"
#include "draft/globs.h"

/* All the files of the model that spell one name. */
struct named_files {
    const char *name;
    node_list nodes;
    const struct node *data; /* the NAME.bin, which may be a symlink; or NULL */
    uint32_t identity;       /* the source's tensor that it is, or NO_ORIGIN */
    bool matched;            /* the user named it */
    bool cleared;            /* it was named, or its tensor is going home */
};

struct selection {
    const struct draft *draft;
    VEC(struct named_files) names;
    struct map by_name;
    uint32_t *holders; /* for each tensor of the source: its position in `names`, or NOT_FOUND */
    bool *chosen;      /* for each tensor of the source */
    string_list ties;  /* of the source, that are to come back */
    const char **metadata; /* for each component: the name of its metadata if chosen, else NULL */
    struct arena *arena;
};

/* Free it either way. */
MUST_CHECK bool selection_make(struct selection *selection, const struct draft *draft,
                               struct globs *globs, struct arena *arena);
void selection_free(struct selection *selection);

/* NULL if no file has this name. */
struct named_files *selection_find(const struct selection *selection, const char *name);
/* The files among which a NAME.bin, a NAME.json or input to a view is. NULL on failure. */
struct named_files *selection_of_node(const struct selection *selection, const struct node *node);
/* Whether the metadata is chosen of the component that this name belongs to. */
bool selection_has_metadata_of(const struct selection *selection, const char *name);
