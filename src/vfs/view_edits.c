/*
 * A file that is written into a view's folder is a real, staged file under the same path in the
 * tree. It hides the view of that name until it has been imported.
 */
#include "model/edits.h"
#include "model/nodes.h"
#include "vfs/raw.h"
#include "vfs/views.h"

static bool check_writable(const struct view_inode *inode, enum view_kind kind)
{
    return (inode->kind == kind && inode->format->import) || FAIL_CODE(EROFS);
}

/* Needs the gate and the exclusive lock. */
static struct node *make_written_folder(struct workspace *ws, const struct view_format *format,
                                        const struct node *folder)
{
    if (!tree_holds(&ws->tree, folder)) {
        (void)FAIL_CODE(ENOENT);
        return NULL;
    }
    struct node *above = folder->parent ? make_written_folder(ws, format, folder->parent)
                                        : edit_find_or_make_folder(ws, ws->tree.root, VIEWS_FOLDER);
    return above
               ? edit_find_or_make_folder(ws, above, folder->parent ? folder->name : format->folder)
               : NULL;
}

static bool create_input(struct vfs *vfs, const struct view_inode *folder, const char *name,
                         mode_t mode, struct vfs_entry *entry)
{
    struct workspace *ws = vfs->ws;
    struct node *written = make_written_folder(ws, folder->format, folder->node);
    if (!written)
        return false;
    struct node *imported = tree_child(&ws->tree, written, name), *node;
    return (!imported || view_find_input(vfs, folder, name) || edit_remove(ws, imported)) &&
           (node = edit_create(ws, written, name, mode)) && raw_hand_out(vfs, node, entry) &&
           (entry->volatile_name = true);
}

bool views_make(struct vfs *vfs, struct view_inode *folder, const char *name, mode_t mode,
                struct vfs_entry *entry)
{
    struct workspace *ws = vfs->ws;
    if (!check_writable(folder, VIEW_FOLDER))
        return false;
    /* A view's folders are the model's. */
    if (S_ISDIR(mode) && (!ws->options.tree || name[0] == '.'))
        return FAIL_CODE(EPERM);
    view_hide(vfs, folder, name, false);
    workspace_begin_edit(ws);
    bool ok = S_ISDIR(mode) ? edit_make_folder(ws, folder->node, name, mode) != NULL
                            : create_input(vfs, folder, name, mode, entry);
    workspace_end_edit(ws);
    return ok && (!S_ISDIR(mode) || views_lookup(vfs, folder, name, entry));
}

/* `cp -a` and `tar` remove a tie and make it again. Only that works: new ties need a NAME.bin. */
bool views_make_link(struct vfs *vfs, struct view_inode *folder, const char *name,
                     const char *target, struct vfs_entry *entry)
{
    char present[PATH_MAX];
    if (!check_writable(folder, VIEW_FOLDER))
        return false;
    view_hide(vfs, folder, name, false);
    if (!views_lookup(vfs, folder, name, entry))
        return FAIL_CODE(EPERM);
    if (S_ISLNK(entry->attributes.st_mode) && vfs_read_link(vfs, entry->id, present) &&
        str_eq(present, target))
        return true;
    vfs_forget(vfs, entry->id, 1);
    return FAIL_CODE(EPERM);
}

static bool remove_input(struct vfs *vfs, const struct view_inode *folder, const char *name)
{
    workspace_begin_edit(vfs->ws);
    struct node *input = view_find_input(vfs, folder, name);
    bool ok = !input || edit_remove(vfs->ws, input);
    workspace_end_edit(vfs->ws);
    return ok;
}

/*
 * The tensor stays, and so does its view. But `mv`, `install` and `tar` remove a file and then
 * create it with O_EXCL, so the caller, and only the caller, must find the name free.
 */
bool views_remove(struct vfs *vfs, struct view_inode *folder, const char *name)
{
    if (!check_writable(folder, VIEW_FOLDER))
        return false;
    bool ok = remove_input(vfs, folder, name);
    view_hide(vfs, folder, name, ok);
    return ok;
}

static bool read_view(void *context, void *data, size_t size, uint64_t offset)
{
    struct view_file *file = context;
    struct read_sink sink = {.size = size};
    bool ok = file->read(file, offset, &sink) && memcpy(data, sink.bytes, size);
    free(sink.bytes);
    return ok;
}

/*
 * Makes a file with the reader's bytes in a view's folder. `failure` says why it is no tensor, if
 * that is known. `view` is set if the file is to stand in for that view, for writing.
 */
static bool copy_into_place(struct vfs *vfs, const struct byte_reader *reader,
                            const struct view_inode *folder, const char *name, const char *failure,
                            const struct view_inode *view)
{
    struct workspace *ws = vfs->ws;
    CLEANUP(work_file_free) struct work_file work = {0};
    struct byte_writer writer;
    AUTO_FREE char *buffer = mem_alloc(MIB);
    if (!buffer || !work_file_create(&work, vfs, &writer))
        return false;
    for (uint64_t at = 0, part; at < reader->size; at += part) {
        part = bytes_within(reader->size, at, MIB);
        if (!reader->read(reader->context, buffer, (size_t)part, at) ||
            !writer.write(writer.context, buffer, (size_t)part, at))
            return false;
    }
    struct content *content = work.node->content;
    if (failure)
        views_note_import(ws, content, content->version, failure);
    workspace_begin_edit(ws);
    if (view) {
        content->is_copy_of_view = content->record_due = reader->size;
        content->basis = reader->size ? view->key : 0;
        /* vim checks that the file it has opened is the one that it looked at. */
        work.node->number = view->attributes.st_ino;
    }
    struct node *written = make_written_folder(ws, folder->format, folder->node);
    /* If another writer got there first, both must use its file. */
    bool ok =
        written && (work.node->parent || FAIL_CODE(ESTALE)) &&
        ((view && view_find_input(vfs, folder, name)) || edit_rename(ws, work.node, written, name));
    workspace_end_edit(ws);
    return ok;
}

bool views_make_writable(struct vfs *vfs, struct view_inode *inode, bool keep_bytes)
{
    char name[PATH_MAX];
    struct view_file *file =
        check_writable(inode, VIEW_TENSOR) ? view_open_tensor(vfs, inode) : NULL;
    if (!file)
        return false;
    struct byte_reader reader = {read_view, file,
                                 keep_bytes ? (uint64_t)inode->attributes.st_size : 0};
    workspace_lock_shared(vfs->ws);
    struct view_inode folder = {.format = inode->format, .node = inode->node->parent};
    bool ok = folder.node ? path_format(name, "%.*s%s", stem_of(inode->node), inode->node->name,
                                        inode->format->suffix) &&
                                node_ref(folder.node)
                          : FAIL_CODE(ESTALE);
    workspace_unlock(vfs->ws);
    if (ok) {
        ok = copy_into_place(vfs, &reader, &folder, name, NULL, inode);
        node_unref(folder.node, 1);
    }
    file->close(file);
    return ok && FAIL_CODE(ESTALE);
}

/* What is being renamed: a file that has been written, or else a view. */
struct moving {
    struct node *input;
    struct pinned_content pin;
    struct view_file *view;
    struct byte_reader reader;
};

static bool open_moving(struct vfs *vfs, struct view_inode *folder, const char *name,
                        struct moving *moving)
{
    struct vfs_entry entry;
    if (!views_lookup(vfs, folder, name, &entry))
        return false;
    if (!is_view(entry.id)) {
        moving->input = node_of(vfs, entry.id);
        workspace_lock_shared(vfs->ws);
        bool pinned = pin_content(&moving->pin, vfs->ws, moving->input, &moving->reader);
        workspace_unlock(vfs->ws);
        return pinned;
    }
    struct view_inode *inode = view_of(entry.id);
    if (inode->kind == VIEW_TENSOR ? (moving->view = view_open_tensor(vfs, inode)) != NULL
                                   : FAIL_CODE(EPERM))
        moving->reader =
            (struct byte_reader){read_view, moving->view, (uint64_t)inode->attributes.st_size};
    else
        view_unref(vfs, inode, 1);
    return moving->view;
}

static void close_moving(struct vfs *vfs, struct moving *moving)
{
    unpin_content(&moving->pin);
    if (moving->input)
        node_unref(moving->input, 1);
    if (moving->view) {
        struct view_inode *inode = moving->view->inode;
        moving->view->close(moving->view);
        view_unref(vfs, inode, 1);
    }
}

static bool move_input(struct vfs *vfs, const struct moving *moving,
                       const struct view_inode *folder, const char *name)
{
    struct workspace *ws = vfs->ws;
    workspace_begin_edit(ws);
    struct node *written = make_written_folder(ws, folder->format, folder->node);
    bool ok = written && (moving->input->parent || FAIL_CODE(ENOENT)) &&
              edit_rename(ws, moving->input, written, name);
    workspace_end_edit(ws);
    return ok;
}

static bool move(struct vfs *vfs, const struct moving *moving, const struct view_inode *folder,
                 const char *name, struct vfs_changes *changes)
{
    char data_name[PATH_MAX];
    if (!view_data_name(folder->format, name, data_name))
        return moving->input ? move_input(vfs, moving, folder, name)
                             : copy_into_place(vfs, &moving->reader, folder, name, NULL, NULL);
    pthread_mutex_lock(&vfs->views->import_lock);
    enum import_result result =
        views_import(vfs, folder->format, &moving->reader, folder->node, data_name, changes);
    pthread_mutex_unlock(&vfs->views->import_lock);
    struct error cause = *last_error();
    if (result == IMPORT_FAILED) {
        /* The rename fails, so its source must stay. A copy keeps the mistake from being missed. */
        if (cause.code == EINVAL &&
            !copy_into_place(vfs, &moving->reader, folder, name, cause.message, NULL))
            return false;
        /* To `mv`, EINVAL means a folder moved into itself. */
        return FAIL(cause.code == EINVAL ? EBADMSG : cause.code, "%s: %s", name, cause.message);
    }
    if (!moving->input)
        return result == IMPORT_DONE
                   ? remove_input(vfs, folder, name)
                   : copy_into_place(vfs, &moving->reader, folder, name, cause.message, NULL);
    views_note_import(vfs->ws, moving->pin.content, moving->pin.version,
                      result == IMPORT_DONE ? NULL : cause.message);
    if (!move_input(vfs, moving, folder, name))
        return false;
    views_tidy_written(vfs, moving->input, 0);
    return true;
}

bool views_rename(struct vfs *vfs, struct view_inode *folder, const char *name,
                  struct view_inode *new_folder, const char *new_name, struct vfs_changes *changes)
{
    struct moving moving = {0};
    if (!check_writable(new_folder, VIEW_FOLDER))
        return false;
    if (folder->kind != VIEW_FOLDER || !folder->format->import)
        return FAIL_CODE(EROFS);
    bool ok = open_moving(vfs, folder, name, &moving) &&
              move(vfs, &moving, new_folder, new_name, changes);
    struct error cause = *last_error();
    close_moving(vfs, &moving);
    *last_error() = cause;
    view_hide(vfs, new_folder, new_name, false);
    view_hide(vfs, folder, name, ok);
    return ok;
}
