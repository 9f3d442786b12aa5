/* Making, removing and renaming files in a view's folder. See inputs.h. */
#include "base/clock.h"
#include "expr/overlay.h"
#include "vfs/raw.h"
#include "vfs/view_import.h"
#include "vfs/view_part.h"
#include "vfs/views.h"
#include "workspace/directory.h"
#include "workspace/intake.h"
#include "workspace/steps.h"

static bool check_writable(const struct view_inode *folder)
{
    return (folder->kind == VIEW_FOLDER && folder->format->import) || FAIL_CODE(EROFS);
}

static bool check_name_writable(const struct view_inode *folder, const char *name)
{
    if (!check_writable(folder))
        return false;
    return place_in(folder, name).format->import || FAIL_CODE(EROFS);
}

static struct face input_face(struct expr *bytes, mode_t mode)
{
    return (struct face){.bytes = bytes,
                         .kind = FACE_FILE,
                         .mode = mode & 07777,
                         .mtime = clock_now(),
                         .origin = NO_ORIGIN};
}

/* The gate alone is not enough, since readers open and close an input without it. */
static const struct node *find_input(struct workspace *ws, struct view_place place)
{
    workspace_lock_shared(ws);
    const struct node *input = place_input(workspace_draft(ws), place);
    workspace_unlock_shared(ws);
    return input;
}

static bool create_input(struct vfs *vfs, struct view_place place, mode_t mode,
                         struct vfs_entry *entry)
{
    struct workspace *ws = vfs->ws;
    AUTO_CHANGE struct change change = {0};
    if (find_input(ws, place))
        return FAIL_CODE(EEXIST);
    if (!place_check_part(vfs->draft, place))
        return false;
    const char *path = place_input_path(vfs->draft, place, &change.arena);
    AUTO_EXPR struct expr *empty = path ? overlay_new(workspace_staged_files(ws), NULL) : NULL;
    if (!empty)
        return false;
    struct face face = input_face(empty, mode);
    change_set(&change, path, &face);
    if (!directory_apply(ws, &change) || !raw_hand_out(vfs, draft_find(vfs->draft, path), entry))
        return false;
    entry->volatile_name = true;
    return true;
}

bool views_make(struct vfs *vfs, struct view_inode *folder, const char *name, mode_t mode,
                struct vfs_entry *entry)
{
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_make(vfs, folder->name, name, mode, entry);
    if (!check_name_writable(folder, name))
        return false;
    /* A view's folders are the model's. */
    if (S_ISDIR(mode) && (!vfs->draft->nested || name[0] == '.'))
        return FAIL_CODE(EPERM);
    view_hide(vfs, folder, name, false);
    if (!S_ISDIR(mode))
        return create_input(vfs, place_in(folder, name), mode, entry);
    return directory_make(vfs->ws, folder->node, name, mode) &&
           views_lookup(vfs, folder, name, entry);
}

/* `cp -a` and `tar` remove a tie and make it again. Only that works: new ties need a NAME.bin. */
bool views_make_link(struct vfs *vfs, struct view_inode *folder, const char *name,
                     const char *target, struct vfs_entry *entry)
{
    char present[PATH_MAX];
    if (folder->kind == VIEW_MODEL_FOLDER)
        return FAIL(EPERM, COMPANIONS_FOLDER " takes no symlinks; copy the file, as `cp -L` does");
    if (!check_writable(folder))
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

static void remove_input(struct change *change, struct workspace *ws, struct view_place place)
{
    const struct node *input = find_input(ws, place);
    if (input)
        change_remove(change, node_path(input, &change->arena));
}

/*
 * The tensor stays, and so does its view. But `mv`, `install` and `tar` remove a file and then
 * create it with O_EXCL, so the caller, and only the caller, must find the name free.
 */
bool views_remove(struct vfs *vfs, struct view_inode *folder, const char *name)
{
    struct workspace *ws = vfs->ws;
    AUTO_CHANGE struct change change = {0};
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_remove(vfs, folder->name, name);
    if (!check_name_writable(folder, name))
        return false;
    remove_input(&change, ws, place_in(folder, name));
    bool removed = directory_apply(ws, &change);
    view_hide(vfs, folder, name, removed);
    return removed;
}

/* Adds the effect that puts an input with the reader's bytes in a place. */
static bool copy_input(struct change *change, struct workspace *ws, struct view_place place,
                       const struct byte_reader *reader, const struct detail *fields)
{
    AUTO_INTAKE struct intake intake = {0};
    const char *path = place_input_path(workspace_draft(ws), place, &change->arena);
    if (!path || !intake_begin(&intake, ws))
        return false;
    if (!intake_copy(&intake, reader) || !intake_finish(&intake, false))
        return false;
    struct face face = input_face(intake.bytes, FILE_MODE);
    face.nature = fields->basis ? NATURE_SPENT_INPUT : NATURE_PLAIN;
    change_set_with(change, path, face, fields, false);
    return change_ok(change);
}

/* A whole copy says nothing new, so it is no edit until it is written to. */
static bool copy_view(struct vfs *vfs, struct view_file *file, bool keep_bytes, struct node *spare)
{
    struct workspace *ws = vfs->ws;
    const struct view_inode *inode = file->inode;
    struct view_place place = {inode->format, inode->node->parent, spare->name};
    AUTO_CHANGE struct change change = {0};
    struct byte_reader reader = file->reader;
    reader.size = keep_bytes ? reader.size : 0;
    struct detail fields = {.basis = reader.size ? inode->version : 0};
    if (!copy_input(&change, ws, place, &reader, &fields))
        return false;
    change_use_spare(&change, spare);
    return fields.basis ? steps_apply_quietly(ws, &change) : directory_apply(ws, &change);
}

bool views_take_over(struct vfs *vfs, struct view_inode *inode, bool keep_bytes, struct node *spare)
{
    if (inode->kind == VIEW_MODEL_FILE)
        return model_view_take_over(vfs, inode, keep_bytes, spare);
    struct view_file *file = view_open_tensor(vfs, inode);
    if (!file)
        return false;
    bool copied = copy_view(vfs, file, keep_bytes, spare);
    file->close(file);
    return copied;
}

/* What is being renamed: an input, or else a view. */
struct moving {
    struct vfs *vfs;
    vfs_id id; /* a lookup, or 0 */
    struct node *input;
    struct expr *held;
    struct view_file *view;
    struct byte_reader reader;
};

static bool open_moving(struct moving *moving, struct view_inode *folder, const char *name)
{
    struct vfs_entry entry;
    if (!views_lookup(moving->vfs, folder, name, &entry))
        return false;
    moving->id = entry.id;
    if (!is_view(entry.id)) {
        moving->input = node_of(moving->vfs, entry.id);
        moving->held = expr_hold(moving->input->face.bytes);
        moving->reader = expr_reader(moving->held);
        return true;
    }
    struct view_inode *inode = view_of(entry.id);
    if (inode->kind != VIEW_TENSOR)
        return FAIL_CODE(EPERM);
    moving->view = view_open_tensor(moving->vfs, inode);
    if (moving->view)
        moving->reader = moving->view->reader;
    return moving->view;
}

static void close_moving(struct moving *moving)
{
    expr_release(moving->held);
    if (moving->view)
        moving->view->close(moving->view);
    if (moving->id)
        vfs_forget(moving->vfs, moving->id, 1);
}

/* Adds the effects that bring the file to its place. It arrives as `nature`, perhaps with a note.
 */
static bool arrive(struct change *change, const struct moving *moving, struct view_place to,
                   enum face_nature nature, const char *note)
{
    struct workspace *ws = moving->vfs->ws;
    struct detail fields = {.note = note};
    if (!moving->input && nature == NATURE_SPENT_INPUT) {
        remove_input(change, ws, to);
        return true;
    }
    if (!moving->input)
        return copy_input(change, ws, to, &moving->reader, &fields);
    const char *from = node_path(moving->input, &change->arena);
    const char *path = from ? place_input_path(workspace_draft(ws), to, &change->arena) : NULL;
    if (!path)
        return false;
    if (!str_eq(from, path))
        change_move(change, from, path);
    struct face face = moving->input->face;
    face.nature = (uint8_t)nature;
    change_set_with(change, path, face, &fields, true);
    return true;
}

/* The rename fails, so its source must stay. A copy keeps the mistake from being missed. */
static bool refuse_move(const struct moving *moving, struct view_place to)
{
    struct workspace *ws = moving->vfs->ws;
    struct error cause = *last_error();
    AUTO_CHANGE struct change change = {0};
    if (cause.code != EINVAL)
        return FAIL_IN("%s", to.name);
    if (!copy_input(&change, ws, to, &moving->reader, &(struct detail){.note = cause.message}) ||
        !directory_apply(ws, &change))
        return false;
    /* To `mv`, EINVAL means a folder moved into itself. */
    return FAIL(EBADMSG, "%s: %s", to.name, cause.message);
}

static bool move(const struct moving *moving, struct view_place to, struct vfs_changes *changes)
{
    struct vfs *vfs = moving->vfs;
    AUTO_CHANGE struct change change = {0};
    char data_name[PATH_MAX];
    bool is_view_name = place_data_name(to, data_name);
    /* What may be half written is not read, and `status` says so. */
    if (!is_view_name || expr_is_suspect(moving->held))
        return arrive(&change, moving, to, NATURE_PLAIN, NULL) && directory_apply(vfs->ws, &change);

    enum import_result result = import_effects(&change, vfs, to, &moving->reader);
    struct error cause = *last_error();
    if (result == IMPORT_FAILED)
        return refuse_move(moving, to);
    if (result == IMPORT_INCOMPLETE)
        return arrive(&change, moving, to, NATURE_PLAIN, cause.message) &&
               directory_apply(vfs->ws, &change);
    if (!arrive(&change, moving, to, NATURE_SPENT_INPUT, NULL) ||
        !directory_apply(vfs->ws, &change))
        return false;
    *changes = import_changes(vfs, to);
    if (moving->input)
        import_tidy(vfs, moving->input, 0);
    return true;
}

bool views_rename(struct vfs *vfs, struct view_inode *folder, const char *name,
                  struct view_inode *new_folder, const char *new_name, struct vfs_changes *changes)
{
    struct moving moving = {vfs};
    if ((folder->kind == VIEW_MODEL_FOLDER) != (new_folder->kind == VIEW_MODEL_FOLDER))
        return FAIL_CODE(EXDEV);
    if (folder->kind == VIEW_MODEL_FOLDER)
        return model_view_rename(vfs, folder->name, name, new_folder->name, new_name);
    if (!check_name_writable(new_folder, new_name) || !check_name_writable(folder, name))
        return false;
    bool moved = open_moving(&moving, folder, name);
    if (moved)
        moved = move(&moving, place_in(new_folder, new_name), changes);
    close_moving(&moving);
    view_hide(vfs, new_folder, new_name, false);
    view_hide(vfs, folder, name, moved);
    return moved;
}
