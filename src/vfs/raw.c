#include "vfs/raw.h"

#include "base/clock.h"
#include "model/edits.h"
#include "model/files.h"
#include "model/nodes.h"

bool raw_describe(const struct vfs *vfs, const struct node *node, struct vfs_entry *entry)
{
    static const mode_t types[] = {
        [NODE_FILE] = S_IFREG, [NODE_FOLDER] = S_IFDIR, [NODE_LINK] = S_IFLNK};
    uint64_t size;
    if (!node_size(vfs->ws, node, &size))
        return false;
    *entry = (struct vfs_entry){
        .id = vfs_id_of(vfs, node),
        .attributes = vfs_attributes(vfs, node->number, types[node->kind] | node->mode),
        /* A tie changes when its tensor is renamed. */
        .volatile_attributes = node->kind == NODE_LINK,
        /* Untying puts a file in a link's place, and tying again a link in that file's. */
        .volatile_name = node->kind == NODE_LINK || node_is_made_spec(node),
    };
    entry->attributes.st_nlink = tree_holds(&vfs->ws->tree, node);
    vfs_set_size_and_time(&entry->attributes, size, node->mtime);
    return true;
}

bool raw_hand_out(const struct vfs *vfs, struct node *node, struct vfs_entry *entry)
{
    return raw_describe(vfs, node, entry) && node_ref(node);
}

static struct node *child_of(const struct vfs *vfs, const struct node *folder, const char *name)
{
    struct node *node = tree_child(&vfs->ws->tree, folder, name);
    if (!node)
        (void)FAIL_CODE(strlen(name) > NAME_MAX ? ENAMETOOLONG : ENOENT);
    return node;
}

bool raw_lookup(struct vfs *vfs, struct node *folder, const char *name, struct vfs_entry *entry)
{
    workspace_lock_shared(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && raw_hand_out(vfs, node, entry);
    workspace_unlock(vfs->ws);
    return ok;
}

static bool resize(struct workspace *ws, struct node *node, uint64_t size)
{
    if (!files_open(ws, node, true))
        return false;
    bool ok = files_truncate(ws, node, size);
    struct error cause = *last_error();
    files_close(ws, node, true);
    *last_error() = cause;
    return ok;
}

/* Modes and times are shown, to keep `cp -a` and `rsync` content, but are no edit of the model. */
bool raw_set_attributes(struct vfs *vfs, struct node *node, const struct stat *wanted,
                        unsigned which)
{
    if ((which & VFS_SET_SIZE && !resize(vfs->ws, node, (uint64_t)wanted->st_size)) ||
        (which & VFS_TOUCH && !files_touch(vfs->ws, node)))
        return false;
    workspace_begin_edit(vfs->ws);
    if (which & VFS_SET_MODE)
        node->mode = wanted->st_mode & 07777;
    if (which & VFS_SET_MTIME)
        node->mtime = time_from_spec(wanted->st_mtim);
    workspace_end_edit(vfs->ws);
    return true;
}

bool raw_list(struct vfs *vfs, struct node *folder, uint64_t cookie, bool looking_up,
              vfs_lister *add, void *context)
{
    struct vfs_entry entry;
    bool ok = true;
    workspace_lock_shared(vfs->ws);
    for (struct node *node; (node = tree_next_child(folder, &cookie));) {
        if (folder == vfs->ws->tree.root && str_eq(node->name, VIEWS_FOLDER))
            continue;
        if (!(ok = raw_describe(vfs, node, &entry)) || !add(context, node->name, &entry, cookie))
            break;
        if (looking_up)
            node_ref(node);
    }
    workspace_unlock(vfs->ws);
    return ok;
}

/* `ln -s "$PWD/a.bin" b.bin` is a tie too, and must not depend on where the model is mounted. */
static struct node *make_link(struct vfs *vfs, struct node *folder, const char *name,
                              const char *target)
{
    size_t prefix = strlen(vfs->mountpoint);
    if (!path_within(target, vfs->mountpoint) || !target[prefix] || !target[prefix + 1])
        return edit_make_link(vfs->ws, folder, name, target);
    return edit_make_link_from_root(vfs->ws, folder, name, target + prefix + 1);
}

bool raw_make(struct vfs *vfs, struct node *folder, const char *name, mode_t mode,
              const char *target, struct vfs_entry *entry)
{
    workspace_begin_edit(vfs->ws);
    struct node *node = target          ? make_link(vfs, folder, name, target)
                        : S_ISDIR(mode) ? edit_make_folder(vfs->ws, folder, name, mode)
                                        : edit_create(vfs->ws, folder, name, mode);
    bool ok = node && raw_hand_out(vfs, node, entry);
    workspace_end_edit(vfs->ws);
    return ok;
}

bool raw_remove(struct vfs *vfs, struct node *folder, const char *name)
{
    workspace_begin_edit(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && edit_remove(vfs->ws, node);
    workspace_end_edit(vfs->ws);
    return ok;
}

bool raw_rename(struct vfs *vfs, struct node *folder, const char *name, struct node *new_folder,
                const char *new_name, bool replace)
{
    workspace_begin_edit(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && (replace || !child_of(vfs, new_folder, new_name) || FAIL_CODE(EEXIST)) &&
              edit_rename(vfs->ws, node, new_folder, new_name);
    workspace_end_edit(vfs->ws);
    return ok;
}
