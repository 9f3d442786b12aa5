/* Sends each call on a name or a folder to the real files or to the views. */
#include <unistd.h>

#include "vfs/raw.h"
#include "vfs/snapshot.h"
#include "vfs/views.h"

/* "." and ".." come before the children, whose cookies start at 1. */
enum { DOT_ENTRIES = 2 };

bool vfs_init(struct vfs *vfs, struct workspace *ws)
{
    *vfs = (struct vfs){ws, geteuid(), getegid(), .handles_lock = PTHREAD_MUTEX_INITIALIZER};
    vfs->views = views_new();
    if (vfs->views)
        snapshot_stamp_companions(vfs);
    return vfs->views != NULL;
}

void vfs_free(struct vfs *vfs)
{
    vfs_forget_handles(vfs);
    if (vfs->views)
        vfs_drop_caches(vfs);
    views_free(vfs->views);
    vfs->views = NULL;
}

void vfs_drop_caches(struct vfs *vfs)
{
    snapshot_drop(vfs);
}

static bool names_the_views(vfs_id folder, const char *name)
{
    return folder == VFS_ROOT && str_eq(name, VIEWS_FOLDER);
}

bool vfs_lookup(struct vfs *vfs, vfs_id folder, const char *name, struct vfs_entry *entry)
{
    if (is_view(folder))
        return views_lookup(vfs, view_of(folder), name, entry);
    return names_the_views(folder, name) ? views_lookup_top(vfs, entry)
                                         : raw_lookup(vfs, node_of(vfs, folder), name, entry);
}

bool vfs_set_attributes(struct vfs *vfs, vfs_id id, const struct stat *wanted, unsigned which)
{
    if (!is_view(id))
        return raw_set_attributes(vfs, node_of(vfs, id), wanted, which);
    if (!(which & VFS_SET_SIZE))
        return true;
    bool keep_bytes = wanted->st_size != 0;
    return views_make_writable(vfs, view_of(id), keep_bytes);
}

/* What is used is the model; what is free is the room for staging edits. */
bool vfs_statfs(struct vfs *vfs, struct statvfs *status)
{
    enum { UNIT = 4096 };
    struct workspace *ws = vfs->ws;
    char folder[PATH_MAX];
    uint64_t used = 0, size;
    workspace_lock_shared(ws);
    TREE_EACH (node, &ws->draft.tree)
        if (draft_node_size(&ws->draft, node, &size))
            used += div_round_up(size, UNIT);
    *status = (struct statvfs){.f_bsize = UNIT,
                               .f_frsize = UNIT,
                               .f_namemax = NAME_MAX,
                               .f_files = ws->draft.tree.node_count + 1};
    path_folder(folder, ws->stage.folder);
    workspace_unlock_shared(ws);

    struct statvfs disk;
    if (!ws->options.read_only && statvfs(folder, &disk) == 0) {
        status->f_bfree = status->f_bavail = disk.f_bavail * disk.f_frsize / UNIT;
        status->f_ffree = status->f_favail = disk.f_files ? disk.f_favail : status->f_bavail;
    }
    status->f_blocks = used + status->f_bfree;
    status->f_files += status->f_ffree;
    return true;
}

struct shifted_lister {
    vfs_lister *add;
    void *context;
};

static bool add_after_dots(void *context, const char *name, const struct vfs_entry *entry,
                           uint64_t next_cookie)
{
    const struct shifted_lister *lister = context;
    return lister->add(lister->context, name, entry, next_cookie + DOT_ENTRIES);
}

static uint64_t parent_number(struct vfs *vfs, vfs_id folder, uint64_t fallback)
{
    workspace_lock_shared(vfs->ws);
    const struct node *parent = is_view(folder) ? NULL : node_of(vfs, folder)->parent;
    uint64_t number = parent ? parent->number : fallback;
    workspace_unlock_shared(vfs->ws);
    return number;
}

bool vfs_list(struct vfs *vfs, vfs_id folder, uint64_t cookie, bool looking_up, vfs_lister *add,
              void *context)
{
    struct shifted_lister lister = {add, context};
    for (struct vfs_entry entry; cookie < DOT_ENTRIES; cookie++) {
        if (!vfs_get_attributes(vfs, folder, &entry))
            return false;
        entry.id = 0;
        if (cookie)
            entry.attributes.st_ino = parent_number(vfs, folder, entry.attributes.st_ino);
        if (!add(context, cookie ? ".." : ".", &entry, cookie + 1))
            return true;
    }
    cookie -= DOT_ENTRIES;
    return is_view(folder)
               ? views_list(vfs, view_of(folder), cookie, add_after_dots, &lister)
               : raw_list(vfs, node_of(vfs, folder), cookie, looking_up, add_after_dots, &lister);
}

bool vfs_make(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode, const char *target,
              struct vfs_entry *entry)
{
    if (!target && !S_ISDIR(mode) && !S_ISREG(mode))
        return FAIL_CODE(EPERM);
    if (target && is_view(folder))
        return views_make_link(vfs, view_of(folder), name, target, entry);
    return is_view(folder) ? views_make(vfs, view_of(folder), name, mode, entry)
                           : raw_make(vfs, node_of(vfs, folder), name, mode, target, entry);
}

bool vfs_remove(struct vfs *vfs, vfs_id folder, const char *name)
{
    if (names_the_views(folder, name))
        return FAIL_CODE(EPERM);
    return is_view(folder) ? views_remove(vfs, view_of(folder), name)
                           : raw_remove(vfs, node_of(vfs, folder), name);
}

bool vfs_rename(struct vfs *vfs, vfs_id folder, const char *name, vfs_id new_folder,
                const char *new_name, bool replace, struct vfs_changes *changes)
{
    if (names_the_views(folder, name) || names_the_views(new_folder, new_name))
        return FAIL_CODE(EPERM);
    /* `mv` then copies, which is what moving between the two means. */
    if (is_view(folder) != is_view(new_folder))
        return FAIL_CODE(EXDEV);
    if (is_view(folder))
        return views_rename(vfs, view_of(folder), name, view_of(new_folder), new_name, changes);
    return raw_rename(vfs, node_of(vfs, folder), name, node_of(vfs, new_folder), new_name, replace);
}
