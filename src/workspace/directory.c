#include "workspace/directory.h"

#include <assert.h>

#include "bytes/overlay.h"
#include "draft/edits.h"
#include "workspace/steps.h"

bool directory_apply(struct workspace *ws, struct change *change)
{
    assert(thread_has_gate());
    struct process process = steps_caller(ws);
    return steps_apply_edit(ws, change, &process);
}

struct node *directory_make(struct workspace *ws, struct node *folder, const char *name,
                            mode_t mode)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    AUTO_BYTES struct bytes *empty = NULL;
    if (!S_ISDIR(mode)) {
        empty = overlay_new(&ws->journal.layers, NULL);
        if (!empty)
            return NULL;
    }
    if (!edit_create(&change, &ws->draft, folder, name, mode, empty))
        return NULL;
    return directory_apply(ws, &change) ? tree_child(&ws->draft.tree, folder, name) : NULL;
}

struct node *directory_make_link(struct workspace *ws, struct node *folder, const char *name,
                                 const char *target)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    if (!edit_make_link(&change, &ws->draft, folder, name, target))
        return NULL;
    return directory_apply(ws, &change) ? tree_child(&ws->draft.tree, folder, name) : NULL;
}

bool directory_remove(struct workspace *ws, const struct node *node)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    if (!edit_remove(&change, &ws->draft, &ws->typed_ties, node))
        return false;
    return directory_apply(ws, &change);
}

bool directory_rename(struct workspace *ws, struct node *node, const struct node *folder,
                      const char *name)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    if (!edit_rename(&change, &ws->draft, &ws->typed_ties, node, folder, name))
        return false;
    return directory_apply(ws, &change);
}
