#include "draft/edits.h"

#include "draft/roles.h"

static bool check_place(const struct draft *draft, const struct node *folder, const char *name)
{
    assert(thread_has_gate());
    if (folder->face.kind != FACE_FOLDER)
        return FAIL_CODE(ENOTDIR);
    if (!tree_holds(&draft->tree, folder))
        return FAIL_CODE(ENOENT);
    return strlen(name) <= NAME_MAX || FAIL_CODE(ENAMETOOLONG);
}

static bool add_new(struct change *change, const struct draft *draft, const struct node *folder,
                    const char *name, const struct face *face)
{
    if (!check_place(draft, folder, name))
        return false;
    if (tree_child(&draft->tree, folder, name))
        return FAIL_CODE(EEXIST);
    const char *path = child_path(folder, name, &change->arena);
    change_set(change, path, face);
    return change_ok(change) && ties_match_spec(change, draft, path, face, NULL);
}

bool edit_create(struct change *change, const struct draft *draft, const struct node *folder,
                 const char *name, mode_t mode, struct expr *bytes)
{
    struct face face = new_face(bytes ? FACE_FILE : FACE_FOLDER, mode, bytes);
    return add_new(change, draft, folder, name, &face);
}

bool edit_make_link(struct change *change, const struct draft *draft, struct node *folder,
                    const char *name, const char *target)
{
    const struct node *file = tree_find(&draft->tree, folder, target);
    CLEANUP(face_release) struct face face = new_face(FACE_LINK, LINK_MODE, NULL);
    face.origin = node_is(file, FACE_FILE) ? file->face.origin : NO_ORIGIN;
    face.detail = detail_new(&(struct detail){.target = target});
    return face.detail && add_new(change, draft, folder, name, &face);
}

static bool check_removable(const struct node *node)
{
    return node->face.kind != FACE_FOLDER || !node->folder->live || FAIL_CODE(ENOTEMPTY);
}

bool edit_remove(struct change *change, const struct draft *draft, struct typed_ties *typed,
                 const struct node *node)
{
    if (!check_removable(node))
        return false;
    change_remove(change, node_path(node, &change->arena));
    return change_ok(change) && ties_link_typed(change, draft, typed, node, NULL);
}

static bool check_rename(const struct node *node, const struct node *folder,
                         const struct node *replaced)
{
    for (const struct node *above = folder; above; above = above->parent)
        if (above == node)
            return FAIL_CODE(EINVAL);
    if (!replaced)
        return true;
    bool is_folder = node->face.kind == FACE_FOLDER;
    if (is_folder != (replaced->face.kind == FACE_FOLDER))
        return FAIL_CODE(is_folder ? ENOTDIR : EISDIR);
    return check_removable(replaced);
}

/* `sed -i` and `rsync` rename a new file over a tensor, which is still the same tensor. */
static void inherit_identity(struct change *change, const struct node *node,
                             const struct node *replaced, const char *path)
{
    if (!replaced || replaced->face.nature != NATURE_TENSOR || node->face.kind != FACE_FILE ||
        node->face.nature != NATURE_PLAIN)
        return;
    struct face face = node->face;
    struct detail fields = face_detail(&replaced->face);
    face.nature = NATURE_TENSOR;
    face.origin = replaced->face.origin;
    fields.note = NULL;
    change_set_with(change, path, face, &fields, true);
}

static bool link_typed_ties(struct change *change, const struct draft *draft,
                            struct typed_ties *typed, struct node *top, const char *from,
                            const char *to)
{
    SUBTREE_EACH (node, top) {
        if (node_role(draft, node) != ROLE_DATA)
            continue;
        const char *path = moved_path(node_path(node, &change->arena), from, to, &change->arena);
        if (!path || !ties_link_typed(change, draft, typed, node, path))
            return false;
    }
    return true;
}

bool edit_rename(struct change *change, const struct draft *draft, struct typed_ties *typed,
                 struct node *node, const struct node *folder, const char *name)
{
    if (!check_place(draft, folder, name))
        return false;
    const struct node *replaced = tree_child(&draft->tree, folder, name);
    if (replaced == node)
        return true;
    if (!check_rename(node, folder, replaced))
        return false;
    const char *from = node_path(node, &change->arena);
    const char *to = child_path(folder, name, &change->arena);
    change_move(change, from, to);
    if (!change_ok(change))
        return false;
    inherit_identity(change, node, replaced, to);

    size_t first_follower = change->effects.count;
    if (!ties_follow_move(change, draft, node, to))
        return false;
    /* A symlink that is moved may have got another text just now. */
    struct face face = node->face;
    for (size_t i = first_follower; i < change->effects.count; i++)
        if (str_eq(change->effects.items[i].path, to))
            face = change->effects.items[i].face;
    if (!link_typed_ties(change, draft, typed, node, from, to))
        return false;
    return ties_match_spec(change, draft, to, &face, node);
}

static bool check_replaceable(const struct node *node)
{
    return !node_is(node, FACE_FOLDER) || FAIL(EISDIR, "%s is a folder", node->name);
}

/* Without a draft, nothing is taken to be there. */
static bool put_tensor(struct change *change, const struct draft *draft, const char *path,
                       struct tensor_value value, bool in_place)
{
    const char *spec_path = sibling_path(path, SPEC_SUFFIX, &change->arena);
    if (!spec_path)
        return false;
    if (strlen(path_name(spec_path)) > NAME_MAX)
        return FAIL_CODE(ENAMETOOLONG);
    const struct node *data = draft ? draft_find(draft, path) : NULL;
    const struct node *spec = draft ? draft_find(draft, spec_path) : NULL;
    if (!check_replaceable(data) || !check_replaceable(spec))
        return false;

    bool is_tensor = data && data->face.nature == NATURE_TENSOR;
    struct detail fields = {.spec = value.spec, .size = expr_size(value.bytes)};
    fields.true_name = value.name && name_needs_stand_in(value.name) ? value.name : NULL;
    struct face face =
        new_face(FACE_FILE, node_is(spec, FACE_FILE) ? spec->face.mode : FILE_MODE, NULL);
    face.nature = NATURE_SPEC;
    face.origin = is_tensor ? data->face.origin : NO_ORIGIN;
    bool spec_fits = spec && face_is_untouched_spec(&spec->face) &&
                     spec_equal(face_spec(&spec->face, draft->source), value.spec);
    if (!spec_fits) {
        if (node_is(spec, FACE_FILE) && !ties_check_unshared(draft, spec, NULL, NULL))
            return false;
        change_set_with(change, spec_path, face, &fields, in_place);
    }
    expr_seal(value.bytes);
    face.bytes = value.bytes;
    face.nature = NATURE_TENSOR;
    face.mode = node_is(data, FACE_FILE) ? data->face.mode : FILE_MODE;
    fields.note = value.notes;
    change_set_with(change, path, face, &fields, in_place);
    return change_ok(change);
}

bool edit_set_tensor(struct change *change, const struct draft *draft, const char *path,
                     struct tensor_value value, bool in_place)
{
    return put_tensor(change, draft, path, value, in_place);
}

bool edit_add_tensor(struct change *change, const char *path, struct tensor_value value)
{
    return put_tensor(change, NULL, path, value, false);
}
