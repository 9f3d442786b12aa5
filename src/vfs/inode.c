/* The calls that take just an id and edit nothing, whether it is of a real file or of a view. */
#include "vfs/raw.h"
#include "vfs/stand_ins.h"

void vfs_forget(struct vfs *vfs, vfs_id id, uint64_t lookups)
{
    if (is_view(id))
        view_unref(vfs, view_of(id), lookups);
    else if (id != VFS_ROOT)
        node_unref(node_of(vfs, id), lookups);
}

bool vfs_get_attributes(struct vfs *vfs, vfs_id id, struct vfs_entry *entry)
{
    if (is_view(id)) {
        view_describe(view_of(id), entry);
        return true;
    }
    workspace_lock_shared(vfs->ws);
    bool ok = stand_in_describe(vfs, node_of(vfs, id), entry) ||
              raw_describe(vfs, node_of(vfs, id), entry);
    workspace_unlock_shared(vfs->ws);
    return ok;
}

bool vfs_read_link(struct vfs *vfs, vfs_id id, PATH_OUT(target))
{
    workspace_lock_shared(vfs->ws);
    bool ok = is_view(id) ? views_read_link(vfs, view_of(id), target)
                          : raw_read_link(node_of(vfs, id), target);
    workspace_unlock_shared(vfs->ws);
    return ok;
}
