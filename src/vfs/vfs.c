/* Sends each call on a name or a folder to the real files or to the views. */
#include <unistd.h>

#include "vfs/handles.h"
#include "vfs/raw.h"
#include "vfs/snapshot.h"
#include "vfs/stand_ins.h"
#include "vfs/takeover.h"
#include "workspace/files.h"
#include "workspace/writes.h"

/* "." and ".." come before the children, whose cookies start at 1. */
enum { DOT_ENTRIES = 2 };

bool vfs_init(struct vfs *vfs, struct workspace *ws)
{
    *vfs = (struct vfs){ws, workspace_draft(ws), geteuid(), getegid(),
                        .handles_lock = PTHREAD_MUTEX_INITIALIZER};
    vfs->views = views_new();
    if (vfs->views)
        snapshot_stamp_companions(vfs);
    return vfs->views != NULL;
}

void vfs_free(struct vfs *vfs)
{
    vfs_forget_handles(vfs);
    stand_ins_free(vfs);
    if (vfs->views)
        vfs_drop_caches(vfs);
    views_free(vfs->views);
    vfs->views = NULL;
}

static bool names_the_views(vfs_id folder, const char *name)
{
    return folder == VFS_ROOT && str_eq(name, VIEWS_FOLDER);
}

bool vfs_lookup(struct vfs *vfs, vfs_id folder, const char *name, struct vfs_entry *entry)
{
    if (is_view(folder))
        return takeover_lookup(vfs, view_of(folder), name, entry);
    return names_the_views(folder, name) ? views_lookup_top(vfs, entry)
                                         : raw_lookup(vfs, node_of(vfs, folder), name, entry);
}

static bool resize(struct vfs *vfs, struct node *node, uint64_t size)
{
    struct writer writer;
    if (!takeover_open_writer(vfs, node, size != 0, &writer))
        return false;
    bool ok = writer_truncate(vfs->ws, &writer, size);
    struct error cause = *last_error();
    files_close_writer(vfs->ws, &writer);
    *last_error() = cause;
    return ok;
}

bool vfs_set_attributes(struct vfs *vfs, vfs_id id, const struct stat *wanted, unsigned which)
{
    if (is_view(id))
        return !(which & VFS_SET_SIZE) || takeover_ask_again(vfs, view_of(id));
    if (which & VFS_SET_SIZE && !resize(vfs, node_of(vfs, id), (uint64_t)wanted->st_size))
        return false;
    return raw_set_attributes(vfs, node_of(vfs, id), wanted, which);
}

/* What is used is the model; what is free is the room for staging edits. */
bool vfs_statfs(struct vfs *vfs, struct statvfs *status)
{
    enum { UNIT = 4096 };
    struct workspace *ws = vfs->ws;
    char folder[PATH_MAX];
    uint64_t used = 0, size;
    workspace_lock_shared(ws);
    TREE_EACH (node, &vfs->draft->tree)
        if (draft_node_size(vfs->draft, node, &size))
            used += div_round_up(size, UNIT);
    *status = (struct statvfs){.f_bsize = UNIT,
                               .f_frsize = UNIT,
                               .f_namemax = NAME_MAX,
                               .f_files = vfs->draft->tree.node_count + 1};
    path_folder(folder, workspace_setup(ws).stage->folder);
    workspace_unlock_shared(ws);

    struct statvfs disk;
    if (!workspace_options(ws)->read_only && statvfs(folder, &disk) == 0) {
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

static bool make_in_gate(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode,
                         const char *target, struct vfs_entry *entry)
{
    if (!target && !S_ISDIR(mode) && !S_ISREG(mode))
        return FAIL_CODE(EPERM);
    if (target && is_view(folder))
        return views_make_link(vfs, view_of(folder), name, target, entry);
    return is_view(folder) ? views_make(vfs, view_of(folder), name, mode, entry)
                           : raw_make(vfs, node_of(vfs, folder), name, mode, target, entry);
}

bool vfs_make(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode, const char *target,
              struct vfs_entry *entry)
{
    if (!workspace_await_gate(vfs->ws))
        return false;
    bool made = make_in_gate(vfs, folder, name, mode, target, entry);
    workspace_leave_gate(vfs->ws);
    return made;
}

static bool open_made(struct vfs *vfs, struct handle *handle, vfs_id id)
{
    handle->node = node_of(vfs, id);
    if (handle->writing ? files_open_first_writer(vfs->ws, handle->node, &handle->writer)
                        : files_open(vfs->ws, handle->node))
        return true;
    vfs_forget(vfs, id, 1);
    return false;
}

struct handle *vfs_create(struct vfs *vfs, vfs_id folder, const char *name, mode_t mode, int flags,
                          struct vfs_entry *entry)
{
    struct handle *handle = handle_begin(vfs, flags & ~O_TRUNC);
    if (!handle || !workspace_await_gate(vfs->ws))
        return handle ? handle_finish(vfs, handle, false) : NULL;
    bool opened =
        make_in_gate(vfs, folder, name, mode, NULL, entry) && open_made(vfs, handle, entry->id);
    workspace_leave_gate(vfs->ws);
    return handle_finish(vfs, handle, opened);
}

bool vfs_remove(struct vfs *vfs, vfs_id folder, const char *name)
{
    if (names_the_views(folder, name))
        return FAIL_CODE(EPERM);
    if (!workspace_await_gate(vfs->ws))
        return false;
    bool removed = is_view(folder) ? views_remove(vfs, view_of(folder), name)
                                   : raw_remove(vfs, node_of(vfs, folder), name);
    workspace_leave_gate(vfs->ws);
    return removed;
}

bool vfs_rename(struct vfs *vfs, vfs_id folder, const char *name, vfs_id new_folder,
                const char *new_name, bool replace, struct vfs_changes *changes)
{
    if (names_the_views(folder, name) || names_the_views(new_folder, new_name))
        return FAIL_CODE(EPERM);
    /* `mv` then copies, which is what moving between the two means. */
    if (is_view(folder) != is_view(new_folder))
        return FAIL_CODE(EXDEV);
    if (!workspace_await_gate(vfs->ws))
        return false;
    bool renamed = is_view(folder) ? views_rename(vfs, view_of(folder), name, view_of(new_folder),
                                                  new_name, changes)
                                   : raw_rename(vfs, node_of(vfs, folder), name,
                                                node_of(vfs, new_folder), new_name, replace);
    workspace_leave_gate(vfs->ws);
    return renamed;
}
