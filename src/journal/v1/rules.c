#include "journal/v1/internal.h"

#include "draft/mirror.h"
#include "draft/nodes.h"

static bool is_model_file(const struct node *node, bool nested)
{
    if (node->face.kind == FACE_FOLDER || (node->parent->parent && !nested))
        return false;
    for (const struct node *at = node; at->parent; at = at->parent)
        if (at->name[0] == '.')
            return false;
    return ends_with(node->name, DATA_SUFFIX) || ends_with(node->name, SPEC_SUFFIX);
}

/* Gives a name the face, with a detail of `fields` if those are given. */
static struct node *put(struct draft *draft, struct node *folder, const char *name,
                        struct face face, const struct detail *fields)
{
    char own_name[PATH_MAX];
    AUTO_DETAIL struct detail *detail = fields ? detail_new(fields) : NULL;
    if ((fields && !detail) || !path_copy(own_name, name))
        return NULL;
    face.detail = fields ? detail : face.detail;
    CLEANUP(face_release) struct face kept = face_copy(&face);
    struct node *node = tree_child(&draft->tree, folder, name);
    if (node_is(node, face.kind))
        return node_set_face(draft, node, &kept) ? node : NULL;
    if (node)
        node_remove_tree(draft, node, false);
    return node_add(draft, folder, own_name, &kept);
}

/* The folder of the last part of `path`, which is made if need be. */
static struct node *make_parent(struct draft *draft, const char *path)
{
    char name[PATH_MAX];
    struct face face = {.kind = FACE_FOLDER, .mode = FOLDER_MODE, .origin = NO_ORIGIN};
    face.mtime = draft->tree.root->face.mtime;
    struct node *folder = draft->tree.root;
    for (const char *slash; folder && (slash = strchr(path, '/')); path = slash + 1) {
        if (!path_format(name, "%.*s", (int)(slash - path), path))
            return NULL;
        struct node *child = tree_child(&draft->tree, folder, name);
        folder = node_is(child, FACE_FOLDER) ? child : put(draft, folder, name, face, NULL);
    }
    return folder;
}

static bool copy_shared_spec(struct draft *draft, struct node *link)
{
    const struct node *shared = tree_follow(&draft->tree, link);
    if (!shared || !face_is_untouched_spec(&shared->face))
        return true;
    struct face own = shared->face;
    own.origin = NO_ORIGIN;
    return put(draft, link->parent, link->name, own,
               &(struct detail){.spec = face_spec(&shared->face, draft->source)});
}

static bool share_spec_again(struct draft *draft, const struct node *tie, struct node *copy)
{
    char target[PATH_MAX];
    const char *text = tie->face.detail->target;
    bool is_copy = face_is_untouched_spec(&copy->face) && copy->face.origin == NO_ORIGIN;
    if (!is_copy || !ends_with(text, DATA_SUFFIX))
        return true;
    if (!path_format(target, "%.*s" SPEC_SUFFIX, stem_length(text), text))
        return false;
    return put(draft, copy->parent, copy->name, tie->face, &(struct detail){.target = target});
}

/* A file in a tie's place gets a copy of the NAME.json that it shared, and a tie gives one up. */
static bool match_spec(struct draft *draft, const struct node *data)
{
    if (!is_model_file(data, draft->nested) || !ends_with(data->name, DATA_SUFFIX))
        return true;
    struct node *file = tree_sibling(&draft->tree, data, SPEC_SUFFIX);
    if (!file || file->face.kind == data->face.kind)
        return true;
    return data->face.kind == FACE_FILE ? copy_shared_spec(draft, file)
                                        : share_spec_again(draft, data, file);
}

/* The release did not see some tensors of checkpoints, so the user could give a file their name. */
static bool is_free(const struct draft *draft, const struct node *node)
{
    const struct tensor *origin = node ? face_origin(&node->face, draft->source) : NULL;
    return !node || (origin && origin->late && !node->face.bytes);
}

struct node *old_create(struct draft *draft, struct node *folder, const char *name,
                        struct face face)
{
    if (!is_free(draft, tree_child(&draft->tree, folder, name)))
        return FAIL_NULL(EEXIST, "%s", strerror(EEXIST));
    struct node *node = put(draft, folder, name, face, NULL);
    return node && match_spec(draft, node) ? node : NULL;
}

bool old_remove(struct draft *draft, struct node *node)
{
    if (node->face.kind == FACE_FOLDER && node->folder->live)
        return FAIL_CODE(ENOTEMPTY);
    node_remove(draft, node);
    return true;
}

struct follower {
    struct node *link, *target;
};
typedef VEC(struct follower) follower_list;

static bool add_follower(const struct draft *draft, follower_list *found, struct node *link,
                         const struct node *replaced)
{
    struct node *target = tree_link_target(&draft->tree, link);
    if (!target || target == link || link == replaced || target == replaced)
        return true;
    return VEC_PUSH(found, (struct follower){link, target});
}

static bool find_followers(const struct draft *draft, struct node *moving,
                           const struct node *replaced, follower_list *found)
{
    AUTO_BUF struct buf path = {0};
    SUBTREE_EACH (node, moving) {
        if (node->face.kind == FACE_LINK && !add_follower(draft, found, node, replaced))
            return false;
        buf_truncate(&path, 0);
        buf_node_path(&path, node);
        if (!buf_ok(&path))
            return false;
        LINKS_EACH (entry, &draft->links, path.data)
            if (!add_follower(draft, found, entry->link, replaced))
                return false;
    }
    return true;
}

static bool follow(struct draft *draft, struct node *link, const struct node *target)
{
    const char *suffix = ends_with(link->name, DATA_SUFFIX) ? DATA_SUFFIX : SPEC_SUFFIX;
    bool is_tie = link->name[0] != '.' && target->name[0] != '.' && ends_with(link->name, suffix) &&
                  ends_with(target->name, suffix);
    if (!is_tie || tree_link_target(&draft->tree, link) == target)
        return true;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const char *from = node_path(link, &arena), *to = node_path(target, &arena);
    if (!from || !to)
        return false;
    buf_relative_path(&text, from, to);
    if (!buf_ok(&text))
        return false;
    struct detail fields = face_detail(&link->face);
    fields.target = text.data;
    return put(draft, link->parent, link->name, link->face, &fields);
}

static bool inherit_identity(struct draft *draft, struct node *node, const struct node *replaced)
{
    if (!replaced || replaced->face.nature != NATURE_TENSOR || node->face.kind != FACE_FILE ||
        node->face.nature != NATURE_PLAIN)
        return true;
    struct face face = replaced->face;
    face.bytes = node->face.bytes;
    face.mode = node->face.mode;
    return put(draft, node->parent, node->name, face, NULL);
}

static bool move(struct draft *draft, struct node *node, struct node *folder, const char *name)
{
    struct node *replaced = tree_child(&draft->tree, folder, name);
    AUTO_VEC follower_list followers = {0};
    if (!inherit_identity(draft, node, replaced) ||
        !find_followers(draft, node, replaced, &followers))
        return false;
    if ((replaced && !old_remove(draft, replaced)) || !node_move(draft, node, folder, name))
        return false;
    VEC_EACH (follower, &followers)
        if (!follow(draft, follower->link, follower->target))
            return false;
    return true;
}

bool old_rename(struct draft *draft, struct node *node, struct node *folder, const char *name)
{
    if (tree_child(&draft->tree, folder, name) == node)
        return true;
    for (const struct node *above = folder; above; above = above->parent)
        if (above == node || above == tree_child(&draft->tree, folder, name))
            return FAIL_CODE(EINVAL);
    return move(draft, node, folder, name) && match_spec(draft, node);
}

static bool restore_file(struct draft *draft, const char *name, const char *suffix)
{
    AUTO_ARENA struct arena arena = {0};
    const struct tensor *tensor = source_find(draft->source, name);
    const struct tensor *tied = tie_target(draft->source, name);
    if (!tensor && !tied)
        return true;
    const char *path = usual_path(name, draft_naming(draft), suffix, &arena);
    if (!path)
        return false;
    CLEANUP(face_release) struct face face = NO_FACE;
    if (tensor) {
        bool is_data = str_eq(suffix, DATA_SUFFIX);
        face = mirror_face(draft->source, tensor, is_data ? NATURE_TENSOR : NATURE_SPEC);
    } else {
        const char *target = usual_path(tied->name, draft_naming(draft), suffix, &arena);
        if (!target || !mirror_tie_face(&face, draft->source, name, path, target))
            return false;
    }
    struct node *folder = make_parent(draft, path);
    return folder && put(draft, folder, path_name(path), face, NULL);
}

bool old_restore(struct draft *draft, const char *name)
{
    if (str_eq(name, METADATA_KEY))
        return put(draft, draft->tree.root, METADATA_FILE,
                   mirror_face(draft->source, NULL, NATURE_METADATA), NULL);
    return restore_file(draft, name, DATA_SUFFIX) && restore_file(draft, name, SPEC_SUFFIX);
}

struct node *old_set_tensor(struct draft *draft, struct node *folder, const char *name,
                            struct expr *bytes, const struct spec *spec)
{
    char spec_name[PATH_MAX];
    if (!ends_with(name, DATA_SUFFIX))
        return FAIL_NULL(EINVAL, "%s is no tensor", name);
    if (!path_format(spec_name, "%.*s" SPEC_SUFFIX, stem_length(name), name))
        return NULL;
    const struct node *before = tree_child(&draft->tree, folder, name);
    struct face face = new_face(FACE_FILE, FILE_MODE, bytes);
    face.nature = NATURE_TENSOR;
    if (before && before->face.nature == NATURE_TENSOR)
        face.origin = before->face.origin;
    if (node_is(before, FACE_FILE))
        face.mode = before->face.mode;
    struct detail fields = {spec, face_true_name(&face, draft->source), expr_size(bytes)};
    struct node *data = put(draft, folder, name, face, &fields);
    if (!data)
        return NULL;

    const struct node *file = tree_child(&draft->tree, folder, spec_name);
    if (file && face_is_untouched_spec(&file->face) &&
        spec_equal(face_spec(&file->face, draft->source), spec))
        return data;
    face.bytes = NULL;
    face.nature = NATURE_SPEC;
    face.mode = node_is(file, FACE_FILE) ? file->face.mode : FILE_MODE;
    return put(draft, folder, spec_name, face, &fields) ? data : NULL;
}

static bool move_to_usual_path(struct draft *draft, struct node *node)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf name = {0};
    const char *path = node_path(node, &arena);
    if (!path)
        return false;
    if (path_is_stand_in(path, (size_t)stem_length(path)))
        return true;
    buf_tensor_name(&name, path, (size_t)stem_length(path), draft->source);
    if (!buf_ok(&name) || !draft_check_room(draft, name.data))
        return false;
    if (!(path = usual_path(name.data, draft_naming(draft), strrchr(path, '.'), &arena)))
        return false;
    struct node *folder = make_parent(draft, path);
    if (!folder)
        return false;
    const struct node *there = tree_child(&draft->tree, folder, path_name(path));
    if (there)
        return there == node || FAIL(EEXIST, "two files would be %s", path);
    return move(draft, node, folder, path_name(path));
}

static void remove_empty_folders(struct draft *draft, struct node *folder)
{
    uint64_t cookie = 0;
    for (struct node *node; (node = tree_next_child(folder, &cookie));) {
        if (node->face.kind != FACE_FOLDER)
            continue;
        remove_empty_folders(draft, node);
        if (!node->folder->live)
            node_remove(draft, node);
    }
}

bool old_switch_layout(struct draft *draft)
{
    AUTO_VEC node_list files = {0};
    bool ok = true;
    const struct node *metadata = draft_find(draft, METADATA_FILE);
    TREE_EACH (node, &draft->tree)
        if (ok && node != metadata && is_model_file(node, draft->nested))
            ok = VEC_PUSH(&files, node);
    draft->nested = !draft->nested;
    VEC_EACH (node, &files)
        ok = ok && move_to_usual_path(draft, *node);
    remove_empty_folders(draft, draft->tree.root);
    return ok;
}
