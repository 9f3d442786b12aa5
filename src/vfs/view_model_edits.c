/* Making, removing and renaming files in .as/model. See workspace/folder.h. */
#include "expr/leaves.h"
#include "vfs/snapshot.h"
#include "workspace/folder.h"

struct editing {
    struct snapshot *snapshot;
    struct model_folder folder;
    char path[PATH_MAX];
};

static void end_editing(struct editing *editing)
{
    snapshot_unref(editing->snapshot);
}
#define AUTO_EDITING CLEANUP(end_editing)

/* An output's weights can have names that the source's folder knows nothing of. */
static bool find_path(PATH_OUT(path), const struct editing *editing, const char *folder,
                      const char *name)
{
    if (!model_view_path(path, folder, name))
        return false;
    return !model_view_has_weights_at(editing->snapshot, path) || fail_as_weights(path);
}

static bool begin_editing(struct editing *editing, struct vfs *vfs, const char *folder,
                          const char *name)
{
    if (!workspace_check_writable(vfs->ws) || !(editing->snapshot = snapshot_take(vfs, NO_TEXT)))
        return false;
    editing->folder = (struct model_folder){vfs->ws, &editing->snapshot->review.companions};
    return find_path(editing->path, editing, folder, name);
}

bool model_view_make(struct vfs *vfs, const char *folder, const char *name, mode_t mode,
                     struct vfs_entry *entry)
{
    AUTO_EDITING struct editing editing = {0};
    if (!begin_editing(&editing, vfs, folder, name))
        return false;
    return folder_make(editing.folder, editing.path, mode) &&
           model_view_lookup(vfs, folder, name, entry);
}

bool model_view_remove(struct vfs *vfs, const char *folder, const char *name)
{
    AUTO_EDITING struct editing editing = {0};
    if (!begin_editing(&editing, vfs, folder, name))
        return false;
    if (!folder_remove(editing.folder, editing.path))
        return false;
    model_view_retire_folder(vfs, editing.path);
    return true;
}

bool model_view_rename(struct vfs *vfs, const char *folder, const char *name,
                       const char *new_folder, const char *new_name)
{
    AUTO_EDITING struct editing editing = {0};
    char to[PATH_MAX];
    if (!begin_editing(&editing, vfs, folder, name) ||
        !find_path(to, &editing, new_folder, new_name))
        return false;
    if (!folder_rename(editing.folder, editing.path, to))
        return false;
    model_view_retire_folder(vfs, to);
    return true;
}

bool model_view_take_over(struct vfs *vfs, const struct view_inode *inode, bool keep_bytes,
                          struct node *spare)
{
    AUTO_EDITING struct editing editing = {0};
    if (!begin_editing(&editing, vfs, NULL, inode->name))
        return false;
    AUTO_BUF struct buf text = {0};
    if (!review_preview_config(&editing.snapshot->review, vfs->ws, editing.path, &text))
        return false;
    bool is_rewritten = text.data;
    AUTO_EXPR struct expr *shown = is_rewritten ? expr_of_text(&text) : NULL;
    return (shown || !is_rewritten) &&
           folder_take_over(editing.folder, editing.path, shown, keep_bytes, spare);
}
