#include "draft/relayout.h"

#include "draft/apply.h"
#include "draft/roles.h"
#include "draft/ties.h"

struct relayout {
    struct draft *draft;
    struct change removals, additions;
    struct map taken;
    string_list names;
    struct arena arena;
};

static struct naming other_naming(const struct draft *draft)
{
    return (struct naming){!draft->nested, draft->source};
}

/* `*name` stays NULL for a stand-in, which has the same path in both layouts. */
static const char *other_path(struct relayout *relayout, const char *path, const char **name)
{
    *name = NULL;
    if (path_is_stand_in(path, (size_t)stem_length(path)))
        return path;
    AUTO_BUF struct buf spelled = {0};
    buf_tensor_name(&spelled, path, (size_t)stem_length(path), relayout->draft->source);
    if (!buf_ok(&spelled) || !(*name = arena_strdup(&relayout->arena, spelled.data)))
        return NULL;
    return usual_path(*name, other_naming(relayout->draft), strrchr(path, '.'), &relayout->arena);
}

static bool add_link(struct relayout *relayout, const struct node *link, const char *new_path)
{
    const struct draft *draft = relayout->draft;
    const struct node *target = tree_link_target(&draft->tree, link);
    if (!target || node_role(draft, target) != node_role(draft, link)) {
        change_set(&relayout->additions, new_path, &link->face);
        return true;
    }
    const char *name, *old_path = node_path(target, &relayout->arena);
    const char *path = old_path ? other_path(relayout, old_path, &name) : NULL;
    if (!path)
        return false;
    ties_point(&relayout->additions, &link->face, new_path, path);
    return true;
}

static bool add_node(struct relayout *relayout, const struct node *node)
{
    const struct draft *draft = relayout->draft;
    enum role role = node_role(draft, node);
    const char *name, *path = node_path(node, &relayout->arena);
    if (!path)
        return false;
    if (role == ROLE_VIEW_INPUT && !face_is_spent_input(&node->face))
        return FAIL(EINVAL, "the view %s has input pending", node->name);
    bool is_scratch_file = role == ROLE_SCRATCH && node->face.kind != FACE_FOLDER;
    if (is_scratch_file && path_role(path, other_naming(draft)) != ROLE_SCRATCH)
        return FAIL(EINVAL, "the scratch file %s would become a part of the model", node->name);
    if (is_scratch_file || role == ROLE_COMPANION || role == ROLE_COVER || role == ROLE_METADATA)
        return true;
    change_remove(&relayout->removals, path);
    if (role != ROLE_DATA && role != ROLE_SPEC)
        return true;

    uint32_t twin;
    const char *new_path = other_path(relayout, path, &name);
    if (!new_path || !map_add(&relayout->taken, new_path, 0, &twin))
        return false;
    if (twin != NOT_FOUND)
        return FAIL(EEXIST, "two files would be %s", new_path);
    if (name && !VEC_PUSH(&relayout->names, name))
        return false;
    if (node->face.kind == FACE_LINK)
        return add_link(relayout, node, new_path);
    change_set(&relayout->additions, new_path, &node->face);
    return true;
}

static bool apply_switch(struct relayout *relayout)
{
    struct draft *draft = relayout->draft;
    /* In reverse, each folder comes after its files. One that scratch files still use stays. */
    for (size_t i = relayout->removals.effects.count; i--;)
        if (!apply_effect(draft, &relayout->removals.effects.items[i], NULL, false))
            return false;
    draft->nested = !draft->nested;
    VEC_EACH (name, &relayout->names)
        if (!draft_check_room(draft, *name))
            return false;
    VEC_EACH (effect, &relayout->additions.effects)
        if (!apply_effect(draft, effect, NULL, false))
            return false;
    return true;
}

bool draft_switch_layout(struct draft *draft)
{
    struct relayout relayout = {draft};
    bool ok = true;
    TREE_EACH (node, &draft->tree)
        ok = ok && add_node(&relayout, node);
    draft_lock(draft);
    ok = ok && change_ok(&relayout.removals) && change_ok(&relayout.additions) &&
         apply_switch(&relayout);
    draft_unlock(draft);
    change_free(&relayout.removals);
    change_free(&relayout.additions);
    map_free(&relayout.taken);
    free(relayout.names.items);
    arena_free(&relayout.arena);
    return ok;
}
