#include "draft/nodes.h"

static bool may_change_nodes(void)
{
    return thread_has_gate() && thread_has_lock_exclusively();
}

static bool put_on_face(struct draft *draft, struct node *node, const struct face *face)
{
    assert(node->face.kind == face->kind);
    node->face = face_copy(face);
    face_add_use(face, USE_SHOWN);
    return face->kind != FACE_LINK || link_index_add(&draft->links, node);
}

/* The caller releases what it returns. */
static struct face take_off_face(struct draft *draft, struct node *node)
{
    struct face face = node->face;
    if (face.kind == FACE_LINK)
        link_index_remove(&draft->links, node);
    face_remove_use(&face, USE_SHOWN);
    node->face = (struct face){
        .kind = face.kind, .mode = face.mode, .mtime = face.mtime, .origin = NO_ORIGIN};
    return face;
}

struct node *node_add(struct draft *draft, struct node *folder, const char *name,
                      const struct face *face)
{
    assert(may_change_nodes());
    struct node *node = tree_add(&draft->tree, folder, name, face->kind);
    return node && put_on_face(draft, node, face) ? node : NULL;
}

bool node_add_spare(struct draft *draft, struct node *folder, struct node *spare,
                    const struct face *face)
{
    assert(may_change_nodes());
    return tree_add_spare(&draft->tree, folder, spare) && put_on_face(draft, spare, face);
}

bool node_set_face(struct draft *draft, struct node *node, const struct face *face)
{
    assert(may_change_nodes() && face != &node->face);
    if (face->kind == FACE_FILE && node->open) {
        AUTO_EXPR struct expr *bytes = face_expr(face, draft->source);
        if (!bytes)
            return false;
        struct expr *before = node->open->bytes;
        node->open->bytes = expr_hold(bytes);
        draft_retire(draft, before);
    }
    struct face old = take_off_face(draft, node);
    bool ok = put_on_face(draft, node, face);
    face_release(&old);
    return ok;
}

struct node *node_replace(struct draft *draft, struct node *old, const struct face *face)
{
    assert(may_change_nodes());
    node_ref(old);
    struct node *node = tree_replace(&draft->tree, old, face->kind);
    bool ok = node && put_on_face(draft, node, face);
    if (node) {
        struct face taken = take_off_face(draft, old);
        face_release(&taken);
    }
    node_unref(old, 1);
    return ok ? node : NULL;
}

void node_remove(struct draft *draft, struct node *node)
{
    assert(may_change_nodes());
    struct face face = take_off_face(draft, node);
    face_release(&face);
    tree_remove(&draft->tree, node);
}

void node_remove_tree(struct draft *draft, struct node *node, bool announce)
{
    uint64_t cookie = 0;
    if (node->face.kind == FACE_FOLDER)
        for (struct node *child; (child = tree_next_child(node, &cookie));)
            node_remove_tree(draft, child, announce);
    if (announce)
        node_announce(draft, node);
    node_remove(draft, node);
}

bool node_move(struct draft *draft, struct node *node, struct node *folder, const char *name)
{
    assert(may_change_nodes());
    if (!tree_move(&draft->tree, node, folder, name))
        return false;
    /* The same text names another path from another place. */
    SUBTREE_EACH (moved, node) {
        if (moved->face.kind != FACE_LINK)
            continue;
        link_index_remove(&draft->links, moved);
        if (!link_index_add(&draft->links, moved))
            return false;
    }
    return true;
}

void node_announce(struct draft *draft, const struct node *node)
{
    bool kernel_knows_it = node->references > 1;
    if (!kernel_knows_it)
        return;
    /* Without this, the kernel learns of the change from ESTALE when the name is next used. */
    struct stale_name stale = {node->parent, mem_strdup(node->name)};
    if (stale.name && !VEC_PUSH(&draft->stale, stale))
        free(stale.name);
}
