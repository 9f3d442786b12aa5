#include "vfs/takeover.h"

#include "vfs/stand_ins.h"
#include "workspace/files.h"

static bool can_be_written(const struct view_inode *view)
{
    return view->kind == VIEW_MODEL_FILE || (view->kind == VIEW_TENSOR && view->format->import);
}

static bool name_view(const struct view_inode *view, PATH_OUT(name))
{
    if (view->kind == VIEW_MODEL_FILE)
        return path_copy(name, path_name(view->name));
    const char *data = view->node->name;
    if (!view->name)
        return view_file_name(view->format, data, name);
    return path_format(name, "%.*s@%s%s", stem_length(data), data, view->name,
                       view->format->suffix);
}

bool takeover_ask_again(struct vfs *vfs, const struct view_inode *view)
{
    char name[PATH_MAX];
    if (!can_be_written(view))
        return FAIL_CODE(EROFS);
    draft_lock(vfs->draft);
    if (name_view(view, name))
        stand_in_expect(vfs, name);
    draft_unlock(vfs->draft);
    return FAIL_CODE(ESTALE);
}

/* Returns a reference, or NULL if the caller has no stand-in of this name. */
static struct node *find_spare(struct vfs *vfs, struct view_inode *folder, const char *name)
{
    workspace_lock_shared(vfs->ws);
    bool is_expected = stand_in_expected(vfs, name);
    workspace_unlock_shared(vfs->ws);
    if (!is_expected)
        return NULL;
    draft_lock(vfs->draft);
    struct stand_in *stand_in = stand_in_expected(vfs, name);
    bool is_placed = stand_in && stand_in_place(vfs, stand_in, folder);
    struct node *spare = is_placed ? node_ref(stand_in->node) : NULL;
    draft_unlock(vfs->draft);
    return spare;
}

static void show_in_place_of_view(struct vfs *vfs, struct node *spare, struct vfs_entry *entry)
{
    view_unref(vfs, view_of(entry->id), 1);
    draft_lock(vfs->draft);
    VEC_EACH (stand_in, &vfs->stand_ins)
        if ((*stand_in)->node == spare)
            (*stand_in)->attributes = entry->attributes;
    /* vim checks that the file it has opened is the one that it looked at. */
    if (!spare->number)
        spare->number = entry->attributes.st_ino;
    draft_unlock(vfs->draft);
    *entry = (struct vfs_entry){vfs_id_of(vfs, node_ref(spare)), entry->attributes, true, true};
}

bool takeover_lookup(struct vfs *vfs, struct view_inode *folder, const char *name,
                     struct vfs_entry *entry)
{
    /* This comes first, so that a second writer finds either the first one's file or its node. */
    struct node *spare = find_spare(vfs, folder, name);
    bool found = views_lookup(vfs, folder, name, entry);
    if (!spare)
        return found;
    if (found && is_view(entry->id) && can_be_written(view_of(entry->id)))
        show_in_place_of_view(vfs, spare, entry);
    node_unref(spare, 1);
    return found;
}

/* The kernel appends to a file at the size that it was told. */
static bool replace_view(struct vfs *vfs, struct view_inode *folder, struct node *spare,
                         bool keep_bytes, off_t told_size)
{
    struct vfs_entry entry;
    if (!views_lookup(vfs, folder, spare->name, &entry))
        return false;
    bool fits = is_view(entry.id) && can_be_written(view_of(entry.id)) &&
                (!keep_bytes || entry.attributes.st_size == told_size);
    bool replaced =
        fits ? views_take_over(vfs, view_of(entry.id), keep_bytes, spare) : FAIL_CODE(ESTALE);
    vfs_forget(vfs, entry.id, 1);
    return replaced;
}

static bool put_in_place(struct vfs *vfs, struct node *node, bool keep_bytes)
{
    if (node->parent)
        return true;
    workspace_lock_shared(vfs->ws);
    const struct stand_in *found = stand_in_of(vfs, node);
    struct stand_in stand_in = found ? *found : (struct stand_in){0};
    if (found)
        view_ref(vfs, stand_in.folder);
    workspace_unlock_shared(vfs->ws);
    if (!found)
        return true;
    bool replaced =
        replace_view(vfs, stand_in.folder, node, keep_bytes, stand_in.attributes.st_size);
    view_unref(vfs, stand_in.folder, 1);
    return replaced;
}

bool takeover_open_writer(struct vfs *vfs, struct node *node, bool keep_bytes,
                          struct writer *writer)
{
    struct workspace *ws = vfs->ws;
    if (!workspace_await_gate(ws))
        return false;
    bool opened = put_in_place(vfs, node, keep_bytes) && files_open_writer(ws, node, writer);
    draft_lock(vfs->draft);
    if (node->parent)
        stand_ins_dismiss_node(vfs, node);
    stand_in_dismiss(vfs, node->name);
    /* A commit turns a file that has been written back into a view. */
    if (!opened && last_error()->code == ESTALE)
        stand_in_expect(vfs, node->name);
    draft_unlock(vfs->draft);
    workspace_leave_gate(ws);
    return opened;
}

bool takeover_open_reader(struct vfs *vfs, struct node *node)
{
    if (files_open(vfs->ws, node))
        return true;
    draft_lock(vfs->draft);
    stand_in_dismiss(vfs, node->name);
    draft_unlock(vfs->draft);
    return false;
}
