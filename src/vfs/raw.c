#include "vfs/raw.h"

#include "base/clock.h"
#include "workspace/directory.h"
#include "workspace/files.h"

/* An untouched NAME.json that stfs made, for a tensor that is not the source's. */
static bool is_made_spec(const struct face *face)
{
    return face_is_untouched_spec(face) && face->origin == NO_ORIGIN;
}

bool raw_describe(const struct vfs *vfs, const struct node *node, struct vfs_entry *entry)
{
    static const mode_t types[] = {
        [FACE_FILE] = S_IFREG, [FACE_FOLDER] = S_IFDIR, [FACE_LINK] = S_IFLNK};
    uint64_t size;
    if (!draft_node_size(vfs->draft, node, &size))
        return false;
    *entry = (struct vfs_entry){
        .id = vfs_id_of(vfs, node),
        .attributes = vfs_attributes(vfs, node->number, types[node->face.kind] | node->face.mode),
        /* A tie changes when its tensor is renamed. */
        .volatile_attributes = node->face.kind == FACE_LINK,
        /* Untying puts a file in a link's place, and tying again a link in that file's. */
        .volatile_name = node->face.kind == FACE_LINK || is_made_spec(&node->face),
    };
    entry->attributes.st_nlink = tree_holds(&vfs->draft->tree, node);
    vfs_set_size_and_time(&entry->attributes, size, node->face.mtime);
    return true;
}

bool raw_hand_out(const struct vfs *vfs, struct node *node, struct vfs_entry *entry)
{
    assert(thread_may_read_tree());
    if (!raw_describe(vfs, node, entry))
        return false;
    node_ref(node);
    return true;
}

bool raw_read_link(const struct node *link, PATH_OUT(target))
{
    assert(thread_may_read_tree());
    return link->parent ? path_copy(target, link->face.detail->target) : FAIL_CODE(ESTALE);
}

static struct node *child_of(const struct vfs *vfs, const struct node *folder, const char *name)
{
    struct node *node = tree_child(&vfs->draft->tree, folder, name);
    if (!node)
        (void)FAIL_CODE(strlen(name) > NAME_MAX ? ENAMETOOLONG : ENOENT);
    return node;
}

bool raw_lookup(struct vfs *vfs, struct node *folder, const char *name, struct vfs_entry *entry)
{
    workspace_lock_shared(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && raw_hand_out(vfs, node, entry);
    workspace_unlock_shared(vfs->ws);
    return ok;
}

/* Modes and times are shown, to keep `cp -a` and `rsync` content, but are no edit of the model. */
bool raw_set_attributes(struct vfs *vfs, struct node *node, const struct stat *wanted,
                        unsigned which)
{
    if (which & VFS_TOUCH && !files_touch(vfs->ws, node))
        return false;
    if (!workspace_await_gate(vfs->ws))
        return false;
    draft_lock(vfs->draft);
    if (which & VFS_SET_MODE)
        node->face.mode = wanted->st_mode & 07777;
    if (which & VFS_SET_MTIME)
        node->face.mtime = time_from_spec(wanted->st_mtim);
    draft_unlock(vfs->draft);
    workspace_leave_gate(vfs->ws);
    return true;
}

bool raw_list(struct vfs *vfs, struct node *folder, uint64_t cookie, bool looking_up,
              vfs_lister *add, void *context)
{
    struct vfs_entry entry;
    bool ok = true;
    workspace_lock_shared(vfs->ws);
    for (struct node *node; (node = tree_next_child(folder, &cookie));) {
        if (folder == vfs->draft->tree.root && str_eq(node->name, VIEWS_FOLDER))
            continue;
        ok = raw_describe(vfs, node, &entry);
        if (!ok || !add(context, node->name, &entry, cookie))
            break;
        if (looking_up)
            node_ref(node);
    }
    workspace_unlock_shared(vfs->ws);
    return ok;
}

/* `ln -s "$PWD/a.bin" b.bin` is a tie too, and must not depend on where the model is mounted. */
static struct node *make_link(struct vfs *vfs, struct node *folder, const char *name,
                              const char *target)
{
    size_t prefix = strlen(vfs->mountpoint);
    if (!path_within(target, vfs->mountpoint) || !target[prefix] || !target[prefix + 1])
        return directory_make_link(vfs->ws, folder, name, target);
    AUTO_BUF struct buf text = {0};
    for (const struct node *above = folder; above->parent; above = above->parent)
        buf_str(&text, "../");
    buf_str(&text, target + prefix + 1);
    return buf_ok(&text) ? directory_make_link(vfs->ws, folder, name, text.data) : NULL;
}

bool raw_make(struct vfs *vfs, struct node *folder, const char *name, mode_t mode,
              const char *target, struct vfs_entry *entry)
{
    struct node *node =
        target ? make_link(vfs, folder, name, target) : directory_make(vfs->ws, folder, name, mode);
    return node && raw_hand_out(vfs, node, entry);
}

bool raw_remove(struct vfs *vfs, struct node *folder, const char *name)
{
    struct node *node = child_of(vfs, folder, name);
    return node && directory_remove(vfs->ws, node);
}

bool raw_rename(struct vfs *vfs, struct node *folder, const char *name, struct node *new_folder,
                const char *new_name, bool replace)
{
    struct node *node = child_of(vfs, folder, name);
    if (!node)
        return false;
    if (!replace && child_of(vfs, new_folder, new_name))
        return FAIL_CODE(EEXIST);
    return directory_rename(vfs->ws, node, new_folder, new_name);
}
