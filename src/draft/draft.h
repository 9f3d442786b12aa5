/*
 * The edited model, as a directory of faces over a source. It knows nothing of the journal or of
 * FUSE. It changes only through a `struct change`, and when a commit or a discard mirrors a source.
 */
#pragma once

#include "draft/guard.h"
#include "draft/link_index.h"
#include "draft/names.h"

/* A name whose file stfs itself replaced or removed, and that the kernel may have cached. */
struct stale_name {
    struct node *folder; /* only an identity: it may be freed by now */
    char *name;
};
typedef VEC(struct stale_name) stale_list;

/* How much of the model an edit concerns. Each includes those before it. */
enum reach {
    REACH_NONE,       /* scratch files are no part of the model */
    REACH_COMPANIONS, /* the weights would still be saved as the same files */
    REACH_WEIGHTS,
};

/*
 * Other layers read the tree on every request, so the members are in view. Once it has a source,
 * only this layer and the frozen rules of journal/v1 change them.
 */
struct draft {
    struct guard guard;
    struct tree tree;
    struct link_index links;
    struct source *source;
    bool nested; /* the dots in names are folders */

    uint64_t metadata_size;      /* of the source's `__metadata__.json`, unless it is a pipeline */
    uint64_t generation;         /* counts changes to the model */
    uint64_t weights_generation; /* counts those that reach the weights */
    int64_t edited_at;           /* the time of the last change to the model */
    uint64_t source_generation;  /* counts the sources that it has had */

    stale_list stale;
    VEC(struct expr *) retired; /* held, and to be released once the lock is left */
};

MUST_CHECK bool draft_init(struct draft *draft, bool nested);
/* Afterwards the staged files that it showed are unused. */
void draft_free(struct draft *draft);

/* The exclusive lock. Leaving it closes the staged files that were let go of meanwhile. */
void draft_lock(struct draft *draft);
void draft_unlock(struct draft *draft);
/* Releases held bytes at the next draft_unlock(). */
void draft_retire(struct draft *draft, struct expr *held);

/* Outdates what has been worked out from that much of the model. Needs the exclusive lock. */
void draft_count_edit(struct draft *draft, enum reach reach);

/* Hands over the stale names. The caller frees each name and the list. Takes the lock. */
stale_list draft_take_stale(struct draft *draft);

/* The rest needs the gate or the lock. */
static inline struct naming draft_naming(const struct draft *draft)
{
    return (struct naming){draft->nested, draft->source};
}
struct node *draft_find(const struct draft *draft, const char *path);
/* Fails with ESTALE for a file that is neither there nor open. */
MUST_CHECK bool draft_node_size(const struct draft *draft, const struct node *node, uint64_t *size);
/* Fails with EINVAL if the usual files of `name` have something in their way, or no component. */
MUST_CHECK bool draft_check_room(const struct draft *draft, const char *name);
