/* The half of the filesystem that deals with names and attributes. */
#include "base/clock.h"
#include "model/edits.h"
#include "model/files.h"
#include "model/nodes.h"
#include "vfs/ids.h"

#include <unistd.h>

/* "." and ".." come before the children, whose cookies start at 1. */
enum { DOT_ENTRIES = 2 };

void vfs_init(struct vfs *vfs, struct workspace *ws)
{
    *vfs = (struct vfs){ws, geteuid(), getegid(), .handles_lock = PTHREAD_MUTEX_INITIALIZER};
}

vfs_id vfs_id_of(const struct vfs *vfs, const struct node *node)
{
    return node == vfs->ws->tree.root ? VFS_ROOT : (uintptr_t)node;
}

static bool describe(const struct vfs *vfs, const struct node *node, struct vfs_entry *entry)
{
    static const mode_t types[] = {
        [NODE_FILE] = S_IFREG, [NODE_FOLDER] = S_IFDIR, [NODE_LINK] = S_IFLNK};
    uint64_t size;
    if (!node_size(vfs->ws, node, &size))
        return false;
    struct timespec time = time_to_spec(node->mtime);
    *entry = (struct vfs_entry){
        .id = vfs_id_of(vfs, node),
        .attributes = {.st_ino = node->number,
                       .st_mode = types[node->kind] | (node->mode & ~vfs->umask),
                       /* For a folder, 1 tells `find` that subfolders are not counted. */
                       .st_nlink = tree_holds(&vfs->ws->tree, node),
                       .st_uid = vfs->owner,
                       .st_gid = vfs->group,
                       .st_size = (off_t)size,
                       .st_blksize = node->kind == NODE_FILE ? VFS_BLOCK_SIZE : 4 * KIB,
                       .st_blocks = (blkcnt_t)div_round_up(size, 512),
                       .st_atim = time,
                       .st_mtim = time,
                       .st_ctim = time},
        /* A tie changes when its tensor is renamed. */
        .volatile_attributes = node->kind == NODE_LINK,
    };
    return true;
}

static bool hand_out(const struct vfs *vfs, struct node *node, struct vfs_entry *entry)
{
    return describe(vfs, node, entry) && node_ref(node);
}

static struct node *child_of(const struct vfs *vfs, vfs_id folder, const char *name)
{
    struct node *node = tree_child(&vfs->ws->tree, node_of(vfs, folder), name);
    if (!node)
        (void)FAIL_CODE(strlen(name) > NAME_MAX ? ENAMETOOLONG : ENOENT);
    return node;
}

bool vfs_lookup(struct vfs *vfs, vfs_id folder, const char *name, struct vfs_entry *entry)
{
    workspace_lock_shared(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && hand_out(vfs, node, entry);
    workspace_unlock(vfs->ws);
    return ok;
}

void vfs_forget(struct vfs *vfs, vfs_id id, uint64_t lookups)
{
    if (id != VFS_ROOT)
        node_unref(node_of(vfs, id), lookups);
}

bool vfs_get_attributes(struct vfs *vfs, vfs_id id, struct vfs_entry *entry)
{
    workspace_lock_shared(vfs->ws);
    bool ok = describe(vfs, node_of(vfs, id), entry);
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
bool vfs_set_attributes(struct vfs *vfs, vfs_id id, const struct stat *wanted, unsigned which)
{
    struct node *node = node_of(vfs, id);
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

bool vfs_read_link(struct vfs *vfs, vfs_id id, PATH_OUT(target))
{
    workspace_lock_shared(vfs->ws);
    bool ok = path_copy(target, node_of(vfs, id)->target);
    workspace_unlock(vfs->ws);
    return ok;
}

/* What is used is the model; what is free is the room for staging edits. */
bool vfs_statfs(struct vfs *vfs, struct statvfs *status)
{
    enum { UNIT = 4096 };
    struct workspace *ws = vfs->ws;
    char folder[PATH_MAX];
    uint64_t used = 0, size;
    workspace_lock_shared(ws);
    TREE_EACH (node, &ws->tree)
        if (node_size(ws, node, &size))
            used += div_round_up(size, UNIT);
    *status = (struct statvfs){.f_bsize = UNIT,
                               .f_frsize = UNIT,
                               .f_namemax = NAME_MAX,
                               .f_files = ws->tree.node_count + 1};
    path_folder(folder, ws->stage.folder);
    workspace_unlock(ws);

    struct statvfs disk;
    if (!ws->options.read_only && statvfs(folder, &disk) == 0) {
        status->f_bfree = status->f_bavail = disk.f_bavail * disk.f_frsize / UNIT;
        status->f_ffree = status->f_favail = disk.f_files ? disk.f_favail : status->f_bavail;
    }
    status->f_blocks = used + status->f_bfree;
    status->f_files += status->f_ffree;
    return true;
}

static bool list(struct vfs *vfs, struct node *folder, uint64_t cookie, bool looking_up,
                 vfs_lister *add, void *context)
{
    struct vfs_entry entry;
    for (; cookie < DOT_ENTRIES; cookie++) {
        if (!describe(vfs, cookie && folder->parent ? folder->parent : folder, &entry))
            return false;
        entry.id = 0;
        if (!add(context, cookie ? ".." : ".", &entry, cookie + 1))
            return true;
    }
    cookie -= DOT_ENTRIES;
    for (struct node *node; (node = tree_next_child(folder, &cookie));) {
        /* Entries that are already in the reply count, so a failure only ends it early. */
        if (!describe(vfs, node, &entry))
            return false;
        if (!add(context, node->name, &entry, cookie + DOT_ENTRIES))
            break;
        if (looking_up)
            node_ref(node);
    }
    return true;
}

bool vfs_list(struct vfs *vfs, vfs_id folder, uint64_t cookie, bool looking_up, vfs_lister *add,
              void *context)
{
    workspace_lock_shared(vfs->ws);
    bool ok = list(vfs, node_of(vfs, folder), cookie, looking_up, add, context);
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

bool vfs_make(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode, const char *target,
              struct vfs_entry *entry)
{
    if (!target && !S_ISDIR(mode) && !S_ISREG(mode))
        return FAIL_CODE(EPERM);
    workspace_begin_edit(vfs->ws);
    struct node *parent = node_of(vfs, folder);
    struct node *node = target          ? make_link(vfs, parent, name, target)
                        : S_ISDIR(mode) ? edit_make_folder(vfs->ws, parent, name, mode)
                                        : edit_create(vfs->ws, parent, name, mode);
    bool ok = node && hand_out(vfs, node, entry);
    workspace_end_edit(vfs->ws);
    return ok;
}

bool vfs_remove(struct vfs *vfs, vfs_id folder, const char *name)
{
    workspace_begin_edit(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && edit_remove(vfs->ws, node);
    workspace_end_edit(vfs->ws);
    return ok;
}

bool vfs_rename(struct vfs *vfs, vfs_id folder, const char *name, vfs_id new_folder,
                const char *new_name, bool replace)
{
    workspace_begin_edit(vfs->ws);
    struct node *node = child_of(vfs, folder, name);
    bool ok = node && (replace || !child_of(vfs, new_folder, new_name) || FAIL_CODE(EEXIST)) &&
              edit_rename(vfs->ws, node, node_of(vfs, new_folder), new_name);
    workspace_end_edit(vfs->ws);
    return ok;
}

bool vfs_sync(struct vfs *vfs, vfs_id id)
{
    return files_sync(vfs->ws, node_of(vfs, id));
}
