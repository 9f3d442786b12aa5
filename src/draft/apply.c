#include "draft/apply.h"

#include "base/clock.h"
#include "draft/nodes.h"

struct applying {
    struct draft *draft;
    struct memo *memo;
    bool announce;
    int64_t now;
};

/* `node` is what the path holds, or NULL. Spent input to a view says nothing, and is not kept. */
static bool note(const struct applying *applying, const char *path, const struct node *node)
{
    if (!applying->memo)
        return true;
    bool has_face = node && !face_is_spent_input(&node->face);
    return memo_note(applying->memo, path, has_face ? &node->face : &NO_FACE);
}

/* Input that is being imported was only on its way to a tensor, unless it was refused before. */
static bool is_in_transit(const struct node *node, const struct face *next)
{
    return node && next->nature == NATURE_SPENT_INPUT && !face_detail(&node->face).note;
}

static bool note_node(const struct applying *applying, const struct node *node, bool was_there)
{
    AUTO_BUF struct buf path = {0};
    if (!applying->memo)
        return true;
    buf_node_path(&path, node);
    return buf_ok(&path) && note(applying, path.data, was_there ? node : NULL);
}

static bool remove_subtree(const struct applying *applying, struct node *node);

static bool remove_children(const struct applying *applying, struct node *node)
{
    uint64_t cookie = 0;
    if (node->face.kind != FACE_FOLDER)
        return true;
    for (struct node *child; (child = tree_next_child(node, &cookie));)
        if (!remove_subtree(applying, child))
            return false;
    return true;
}

static bool remove_subtree(const struct applying *applying, struct node *node)
{
    if (!remove_children(applying, node) || !note_node(applying, node, true))
        return false;
    if (applying->announce)
        node_announce(applying->draft, node);
    node->parent->face.mtime = applying->now;
    node_remove(applying->draft, node);
    return true;
}

/* Gives a name in `folder` the face. `path` spells the same. */
static struct node *put(const struct applying *applying, struct node *folder, const char *path,
                        const struct face *face, bool in_place)
{
    struct draft *draft = applying->draft;
    struct node *node = tree_child(&draft->tree, folder, path_name(path));
    if (node && face_equal(&node->face, face))
        return node;
    if (!note(applying, path, is_in_transit(node, face) ? NULL : node))
        return NULL;
    if (in_place && node_is(node, face->kind))
        return node_set_face(draft, node, face) ? node : NULL;
    folder->face.mtime = applying->now;
    if (!node)
        return node_add(draft, folder, path_name(path), face);
    if (!remove_children(applying, node))
        return NULL;
    if (applying->announce)
        node_announce(draft, node);
    return node_replace(draft, node, face);
}

/* The folder that holds the last part of `path`, which is made if need be. */
static struct node *make_parent(const struct applying *applying, const char *path)
{
    struct node *folder = applying->draft->tree.root;
    if (!strchr(path, '/'))
        return folder;
    AUTO_FREE char *copy = mem_strdup(path);
    if (!copy)
        return NULL;
    struct face face = new_face(FACE_FOLDER, FOLDER_MODE, NULL);
    for (char *slash = copy; folder && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        folder = put(applying, folder, copy, &face, false);
    }
    return folder;
}

static bool put_spare(const struct applying *applying, struct node *folder,
                      const struct effect *effect)
{
    struct node *there = tree_child(&applying->draft->tree, folder, effect->spare->name);
    if (!(there ? remove_subtree(applying, there) : note(applying, effect->path, NULL)))
        return false;
    return node_add_spare(applying->draft, folder, effect->spare, &effect->face);
}

static bool set(const struct applying *applying, const struct effect *effect)
{
    if (effect->face.kind != FACE_NONE) {
        struct node *folder = make_parent(applying, effect->path);
        if (folder && effect->spare)
            return put_spare(applying, folder, effect);
        return folder && put(applying, folder, effect->path, &effect->face, effect->in_place);
    }
    struct node *node = draft_find(applying->draft, effect->path);
    /* An undo leaves a folder that scratch files have come to use since. */
    if (!node || (node->face.kind == FACE_FOLDER && node->folder->live))
        return true;
    return remove_subtree(applying, node);
}

static bool note_subtree(const struct applying *applying, struct node *top, bool was_there)
{
    SUBTREE_EACH (node, top)
        if (!note_node(applying, node, was_there))
            return false;
    return true;
}

static bool move(const struct applying *applying, const struct effect *effect)
{
    struct draft *draft = applying->draft;
    struct node *node = draft_find(draft, effect->path);
    if (!node || path_within(effect->to, effect->path) || path_within(effect->path, effect->to))
        return FAIL(EINVAL, "cannot move %s to %s", effect->path, effect->to);
    struct node *folder = make_parent(applying, effect->to);
    if (!folder)
        return false;
    struct node *replaced = tree_child(&draft->tree, folder, path_name(effect->to));
    if (replaced && !remove_subtree(applying, replaced))
        return false;
    if (!note_subtree(applying, node, true))
        return false;
    if (applying->announce)
        node_announce(draft, node);
    node->parent->face.mtime = folder->face.mtime = applying->now;
    if (!node_move(draft, node, folder, path_name(effect->to)))
        return false;
    return note_subtree(applying, node, false);
}

bool apply_effect(struct draft *draft, const struct effect *effect, struct memo *memo,
                  bool announce)
{
    struct applying applying = {draft, memo, announce, clock_now()};
    return effect->type == EFFECT_MOVE ? move(&applying, effect) : set(&applying, effect);
}
