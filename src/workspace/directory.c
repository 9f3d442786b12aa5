#include "workspace/directory.h"

#include "draft/edits.h"
#include "expr/overlay.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

bool directory_apply(struct workspace *ws, struct change *change)
{
    assert(thread_has_gate());
    struct process process = steps_caller(ws);
    return steps_apply_edit(ws, change, &process);
}

/* Applies a change that takes the name of `node` away, and remembers it if that was a tie. */
static bool apply_ending(struct workspace *ws, struct change *change, struct node *node)
{
    AUTO_ENDED_TIE struct ended_tie ended = {0};
    if (!ties_note_end(&ended, &ws->draft, node) || !directory_apply(ws, change))
        return false;
    if (!ended.path)
        return true;
    ended_tie_free(&ws->ended_tie);
    ws->ended_tie = ended;
    ws->ended_tie.generation = ws->draft.generation;
    ended = (struct ended_tie){0};
    return true;
}

/* A new file that takes the name of a tie, or of one that went with the last edit, unties it. */
static bool untie(struct workspace *ws, struct change *change, const struct node *folder,
                  const char *name)
{
    AUTO_ENDED_TIE struct ended_tie replaced = {0};
    if (!ties_note_end(&replaced, &ws->draft, tree_child(&ws->draft.tree, folder, name)))
        return false;
    if (replaced.path)
        return ties_hand_on_spec(change, &ws->draft, &replaced);
    const struct ended_tie *ended = &ws->ended_tie;
    if (!ended->path || ended->generation != ws->draft.generation)
        return true;
    const char *path = child_path(folder, name, &change->arena);
    return path && (!str_eq(path, ended->path) || ties_hand_on_spec(change, &ws->draft, ended));
}

struct node *directory_make(struct workspace *ws, struct node *folder, const char *name,
                            mode_t mode)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    AUTO_EXPR struct expr *empty = NULL;
    if (!S_ISDIR(mode)) {
        empty = overlay_new(&ws->journal.staged_files, NULL);
        if (!empty)
            return NULL;
    }
    if (!edit_create(&change, &ws->draft, folder, name, mode, empty))
        return NULL;
    if (empty && !untie(ws, &change, folder, name))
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

bool directory_remove(struct workspace *ws, struct node *node)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    if (!edit_remove(&change, &ws->draft, &ws->typed_ties, node))
        return false;
    return apply_ending(ws, &change, node);
}

bool directory_rename(struct workspace *ws, struct node *node, const struct node *folder,
                      const char *name)
{
    assert(thread_has_gate());
    AUTO_CHANGE struct change change = {0};
    if (!edit_rename(&change, &ws->draft, &ws->typed_ties, node, folder, name))
        return false;
    bool is_new_file = node->face.kind == FACE_FILE && node->face.nature == NATURE_PLAIN;
    if (is_new_file && !untie(ws, &change, folder, name))
        return false;
    return apply_ending(ws, &change, node);
}
