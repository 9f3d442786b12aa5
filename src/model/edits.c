#include "model/edits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "model/journal.h"
#include "model/links.h"
#include "model/mirror.h"
#include "model/nodes.h"
#include "model/staging.h"

static void add_creation(struct buf *out, enum node_kind kind, const struct node *folder,
                         const char *name, mode_t mode, uint64_t id, const char *target)
{
    static const char *const verbs[] = {"create", "mkdir", "symlink"};
    size_t begin = record_begin(out, verbs[kind]);
    journal_add_path(out, folder, name);
    if (kind == NODE_LINK)
        record_word(out, target);
    else
        record_number(out, mode);
    if (kind == NODE_FILE)
        record_number(out, id);
    record_end(out, begin);
}

void edit_describe_node(struct buf *out, const struct node *node)
{
    add_creation(out, node->kind, node->parent, node->name, node->mode,
                 node->kind == NODE_FILE ? node->content->id : 0,
                 node->kind == NODE_LINK ? node->target : NULL);
    if (node->kind == NODE_FILE)
        staging_describe(out, node->content);
    if (node->birth != BORN_DATA)
        return;
    size_t begin = record_begin(out, "spec");
    journal_add_path(out, node->parent, node->name);
    journal_add_spec(out, node->spec);
    record_end(out, begin);
}

static bool check_place(const struct workspace *ws, const struct node *folder, const char *name)
{
    if (folder->kind != NODE_FOLDER)
        return FAIL_CODE(ENOTDIR);
    if (!tree_holds(&ws->tree, folder))
        return FAIL_CODE(ENOENT);
    return strlen(name) <= NAME_MAX || FAIL_CODE(ENAMETOOLONG);
}

static void note_if_model(struct workspace *ws, const struct node *node)
{
    if (node->kind == NODE_FOLDER ? ws->options.tree && node->folder->live
                                  : node_role(ws, node) != ROLE_SCRATCH)
        workspace_note_change(ws);
}

static struct node *add_node(struct workspace *ws, struct node *folder, const char *name,
                             enum node_kind kind, mode_t mode, const char *target)
{
    AUTO_BUF struct buf record = {0};
    mode &= 07777;
    if (!check_place(ws, folder, name) ||
        (tree_child(&ws->tree, folder, name) && !FAIL_CODE(EEXIST)))
        return NULL;
    add_creation(&record, kind, folder, name, mode, ws->last_content_id + 1, target);
    if (!journal_append(ws, &record))
        return NULL;
    struct content *content = kind == NODE_FILE ? content_new((struct base){0}, 0) : NULL;
    struct node *node =
        content || kind != NODE_FILE ? tree_add(&ws->tree, folder, name, kind, target) : NULL;
    if (!node) {
        content_unref(content);
        workspace_freeze(ws);
        return NULL;
    }
    if (content) {
        journal_give_id(ws, content);
        node->content = content;
    }
    node->mode = (uint16_t)mode;
    node->mtime = folder->mtime = clock_now();
    note_if_model(ws, node);
    return links_match_spec(ws, node) || workspace_freeze(ws) ? node : NULL;
}

struct node *edit_create(struct workspace *ws, struct node *folder, const char *name, mode_t mode)
{
    return add_node(ws, folder, name, NODE_FILE, mode, NULL);
}

struct node *edit_make_folder(struct workspace *ws, struct node *folder, const char *name,
                              mode_t mode)
{
    return add_node(ws, folder, name, NODE_FOLDER, mode, NULL);
}

struct node *edit_find_or_make_folder(struct workspace *ws, struct node *folder, const char *name)
{
    struct node *node = tree_child(&ws->tree, folder, name);
    return node && node->kind == NODE_FOLDER ? node : edit_make_folder(ws, folder, name, 0755);
}

struct node *edit_make_link(struct workspace *ws, struct node *folder, const char *name,
                            const char *target)
{
    return add_node(ws, folder, name, NODE_LINK, 0777, target);
}

struct node *edit_make_link_from_root(struct workspace *ws, struct node *folder, const char *name,
                                      const char *path)
{
    AUTO_BUF struct buf target = {0};
    for (const struct node *above = folder; above->parent; above = above->parent)
        buf_str(&target, "../");
    buf_str(&target, path);
    return buf_ok(&target) ? edit_make_link(ws, folder, name, target.data) : NULL;
}

static bool check_removable(const struct node *node)
{
    return node->kind != NODE_FOLDER || !node->folder->live || FAIL_CODE(ENOTEMPTY);
}

static void remove_and_reclaim(struct workspace *ws, struct node *node)
{
    struct content *content = node_is_edited(node) ? content_ref(node->content) : NULL;
    note_if_model(ws, node);
    node->parent->mtime = clock_now();
    workspace_remove_node(ws, node);
    if (!ws->replaying)
        staging_reclaim(content);
    content_unref(content);
}

bool edit_remove(struct workspace *ws, struct node *node)
{
    AUTO_BUF struct buf record = journal_start("remove", node->parent, node->name);
    if (!check_removable(node) || !journal_write(ws, &record))
        return false;
    remove_and_reclaim(ws, node);
    return true;
}

static bool check_rename(const struct node *node, const struct node *folder,
                         const struct node *replaced)
{
    for (const struct node *above = folder; above; above = above->parent)
        if (above == node)
            return FAIL_CODE(EINVAL);
    if (replaced && (replaced->kind == NODE_FOLDER) != (node->kind == NODE_FOLDER))
        return FAIL_CODE(node->kind == NODE_FOLDER ? ENOTDIR : EISDIR);
    return !replaced || check_removable(replaced);
}

static bool move_node(struct workspace *ws, struct node *node, struct node *folder,
                      const char *name)
{
    struct node *replaced = tree_child(&ws->tree, folder, name);
    /* `sed -i` and `rsync` rename a new file over the tensor, which is still the same tensor. */
    if (replaced && replaced->birth == BORN_DATA && node->birth == BORN_NEW &&
        node->kind == NODE_FILE) {
        node->birth = BORN_DATA;
        node->origin = replaced->origin;
        node->spec = replaced->spec;
    }
    follower_list followers = {0};
    bool ok = links_find_followers(ws, node, &followers);
    VEC_EACH (follower, &followers)
        if (follower->link == replaced || follower->target == replaced)
            follower->link = NULL;
    if (ok && replaced)
        remove_and_reclaim(ws, replaced);
    note_if_model(ws, node);
    node->parent->mtime = folder->mtime = clock_now();
    ok = ok && tree_move(&ws->tree, node, folder, name) && links_follow(ws, &followers);
    note_if_model(ws, node);
    free(followers.items);
    return ok;
}

bool edit_rename(struct workspace *ws, struct node *node, struct node *folder, const char *name)
{
    if (!check_place(ws, folder, name))
        return false;
    const struct node *replaced = tree_child(&ws->tree, folder, name);
    if (replaced == node)
        return true;
    AUTO_BUF struct buf record = journal_start("rename", node->parent, node->name);
    journal_add_path(&record, folder, name);
    return check_rename(node, folder, replaced) && journal_write(ws, &record) &&
           ((move_node(ws, node, folder, name) && links_match_spec(ws, node)) ||
            workspace_freeze(ws));
}

bool edit_point_link(struct workspace *ws, struct node *link, const struct node *target)
{
    char name[PATH_MAX], work_name[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct node *folder = link->parent, *work;
    buf_link_target(&text, folder, target);
    return buf_ok(&text) && path_copy(name, link->name) &&
           path_format(work_name, WORK_FILE_PREFIX "%" PRIx64, random_u64()) &&
           (work = edit_make_link(ws, folder, work_name, text.data)) &&
           edit_rename(ws, work, folder, name);
}

bool edit_stage_content(struct workspace *ws, struct node *node)
{
    if (node_is_edited(node))
        return true;
    if (!node->content && !(node->content = node_content(ws, node)))
        return false;
    if (node->parent) {
        AUTO_BUF struct buf record = journal_start("edit", node->parent, node->name);
        record_number(&record, ws->last_content_id + 1);
        if (!journal_write(ws, &record))
            return false;
    }
    journal_give_id(ws, node->content);
    return true;
}

bool edit_restore(struct workspace *ws, const char *name)
{
    AUTO_BUF struct buf record = {0};
    record_begin(&record, "restore");
    record_word(&record, name);
    if (!mirror_check_room(ws, name) || !journal_write(ws, &record))
        return false;
    workspace_note_change(ws);
    return mirror_name(ws, name) || workspace_freeze(ws);
}

/* `ws->options.tree` is already the new layout. */
static bool move_to_usual_path(struct workspace *ws, struct node *node)
{
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf name = {0};
    AUTO_BUF struct buf path = {0};
    buf_node_path(&old, node);
    if (!buf_ok(&old))
        return false;
    const char *suffix = strrchr(old.data, '.');
    if (path_is_stand_in(old.data, (size_t)(suffix - old.data)))
        return true;
    buf_tensor_name(&name, old.data, (size_t)(suffix - old.data));
    if (!buf_ok(&name) || !mirror_check_room(ws, name.data))
        return false;
    buf_tensor_path(&path, name.data, ws->options.tree);
    buf_str(&path, suffix);
    char *leaf;
    struct node *folder = buf_ok(&path) ? mirror_parent(ws, path.data, &leaf) : NULL;
    if (!folder)
        return false;
    const struct node *there = tree_child(&ws->tree, folder, leaf);
    if (there && there != node)
        return FAIL(EEXIST, "two files would be %s", path.data);
    return there || move_node(ws, node, folder, leaf);
}

static bool move_all(struct workspace *ws)
{
    VEC(struct node *) files = {0};
    bool ok = true;
    TREE_EACH (node, &ws->tree) {
        enum role role = node_role(ws, node);
        if (role == ROLE_VIEW_INPUT)
            ok = FAIL(EINVAL, "the view %s has input pending", node->name);
        node->marked = role != ROLE_SCRATCH;
        ok = ok && (!node->marked || role == ROLE_METADATA || VEC_PUSH(&files, node));
    }
    ws->options.tree = !ws->options.tree;
    TREE_EACH (node, &ws->tree)
        if (ok && !node->marked && node_role(ws, node) != ROLE_SCRATCH)
            ok = FAIL(EINVAL, "the scratch file %s would become a part of the model", node->name);
    VEC_EACH (node, &files)
        ok = ok && move_to_usual_path(ws, *node);
    free(files.items);
    return ok && mirror_prune(ws);
}

/* Applied before it is recorded, since only trying shows whether two files collide. */
bool edit_switch_layout(struct workspace *ws)
{
    AUTO_BUF struct buf record = {0};
    record_begin(&record, "switch-layout");
    return (move_all(ws) && journal_write(ws, &record)) || workspace_freeze(ws);
}
