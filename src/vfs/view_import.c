#include <stdio.h>

#include "base/report.h"
#include "model/assign.h"
#include "model/describe.h"
#include "model/edits.h"
#include "model/files.h"
#include "vfs/raw.h"
#include "vfs/views.h"

static bool write_work(void *context, const void *data, size_t size, uint64_t offset)
{
    struct work_file *work = context;
    return files_write(work->vfs->ws, work->node, data, size, offset);
}

bool work_file_create(struct work_file *work, struct vfs *vfs, struct byte_writer *writer)
{
    struct workspace *ws = vfs->ws;
    char name[sizeof WORK_FILE_PREFIX + 20];
    *work = (struct work_file){vfs};
    *writer = (struct byte_writer){write_work, work};
    workspace_begin_edit(ws);
    snprintf(name, sizeof name, WORK_FILE_PREFIX "%" PRIu64, ws->last_content_id + 1);
    struct node *folder = edit_find_or_make_folder(ws, ws->tree.root, VIEWS_FOLDER);
    if (folder && (work->node = edit_create(ws, folder, name, 0644)))
        node_ref(work->node);
    workspace_end_edit(ws);
    return work->open = work->node && files_open(ws, work->node, true);
}

void work_file_close(struct work_file *work)
{
    if (work->open)
        files_close(work->vfs->ws, work->node, true);
    work->open = false;
}

void work_file_free(struct work_file *work)
{
    if (!work->node)
        return;
    struct error cause = *last_error();
    work_file_close(work);
    workspace_begin_edit(work->vfs->ws);
    /* If this fails, the next unmount drops it. */
    if (work->node->parent && starts_with(work->node->name, WORK_FILE_PREFIX))
        (void)!edit_remove(work->vfs->ws, work->node);
    node_unref(work->node, 1);
    workspace_end_edit(work->vfs->ws);
    *last_error() = cause;
}

/* Even a tensor with a problem has a dtype to keep, if its NAME.json can be read. */
static bool find_existing_spec(struct workspace *ws, struct node *folder, const char *name,
                               const struct spec **spec, struct arena *arena)
{
    struct description found = {0};
    workspace_lock_shared(ws);
    struct node *named = tree_child(&ws->tree, folder, name);
    /* The kernel follows a tie for those who write through it. Replacing its view unties it. */
    const struct node *data = tree_follow(&ws->tree, named);
    bool ok = !data || node_role(ws, data) != ROLE_DATA ||
              ((describe_tensor(ws, data, &found, arena) || last_error()->code == EINVAL) &&
               (!found.name || data != named || assign_check_tensor(ws, data, found.name)));
    *spec = NULL;
    ok = ok && (!found.spec || (*spec = spec_copy(found.spec, arena)));
    workspace_unlock(ws);
    return ok;
}

static void keep_warning(const struct node *data, struct buf *warning)
{
    notice("warning: %s: %s", data->name, warning->data);
    data->content->warning = warning->data;
    data->content->warned_version = data->content->version;
    *warning = (struct buf){0};
}

static bool assign(struct vfs *vfs, struct work_file *work, struct node *folder, const char *name,
                   const struct spec *spec, struct buf *warning, struct vfs_changes *changes)
{
    struct workspace *ws = vfs->ws;
    work_file_close(work);
    /* The input goes away and may have been synced, so its bytes must be as safe here. */
    if (!files_sync(ws, work->node))
        return false;
    workspace_begin_edit(ws);
    const struct node *data = assign_bytes(ws, work->node, folder, name, spec);
    if (data && warning->length)
        keep_warning(data, warning);
    if (data)
        *changes = (struct vfs_changes){
            {vfs_id_of(vfs, data), vfs_id_of(vfs, node_sibling(ws, data, SPEC_SUFFIX))}};
    workspace_end_edit(ws);
    return data;
}

enum import_result views_import(struct vfs *vfs, const struct view_format *format,
                                const struct byte_reader *input, struct node *folder,
                                const char *data_name, struct vfs_changes *changes)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(work_file_free) struct work_file work = {0};
    AUTO_BUF struct buf warning = {0};
    struct byte_writer writer;
    const struct spec *existing;
    struct spec spec = {0};
    if (!find_existing_spec(vfs->ws, folder, data_name, &existing, &arena) ||
        !work_file_create(&work, vfs, &writer))
        return IMPORT_FAILED;
    enum import_result result = format->import(input, existing, &writer, &spec, &warning, &arena);
    spec.extra = existing ? existing->extra : NULL;
    if (result != IMPORT_DONE)
        return result;
    if (!buf_ok(&warning) || !assign(vfs, &work, folder, data_name, &spec, &warning, changes))
        return IMPORT_FAILED;
    return IMPORT_DONE;
}

struct pending {
    const struct view_format *format;
    struct node *folder; /* of the model */
    char data_name[PATH_MAX];
    struct pinned_content pin;
    struct byte_reader reader;
};

/* The model's folder that a folder below .as/FORMAT mirrors, or NULL. */
static struct node *mirrored_folder(struct workspace *ws, const struct node *written,
                                    const struct view_format **format)
{
    if (written->parent->parent == ws->tree.root) {
        *format = view_format_named(written->name);
        return ws->tree.root;
    }
    struct node *above = mirrored_folder(ws, written->parent, format);
    struct node *folder = above ? tree_child(&ws->tree, above, written->name) : NULL;
    return folder && folder->kind == NODE_FOLDER ? folder : NULL;
}

/* Leaves `pending->pin` empty if there is nothing to do. */
static bool find_pending(struct workspace *ws, struct node *input, struct pending *pending)
{
    const struct content *content = input->content;
    if (node_role(ws, input) != ROLE_VIEW_INPUT || content_is_spent(content) ||
        content_is_suspect(content))
        return true;
    if (!(pending->folder = mirrored_folder(ws, input->parent, &pending->format)) ||
        !pending->format)
        return FAIL(ENOENT, "%s: its folder is gone", input->name);
    return view_data_name(pending->format, input->name, pending->data_name) &&
           pin_content(&pending->pin, ws, input, &pending->reader) && node_ref(pending->folder);
}

void views_note_import(struct workspace *ws, struct content *content, uint64_t version,
                       const char *failure)
{
    char *copy = failure ? mem_strdup(failure) : NULL;
    workspace_begin_edit(ws);
    free(content->import_failure);
    content->import_failure = copy;
    content->imported_version = version;
    content->import_tried = copy || !failure;
    content->record_due = true;
    ws->generation++;
    workspace_end_edit(ws);
}

/* A copy of the tensor as it once was would undo whatever has been done to it since. */
static bool check_basis(struct vfs *vfs, const struct pending *pending)
{
    workspace_lock_shared(vfs->ws);
    uint64_t basis = pending->pin.content->basis;
    bool current =
        !basis || basis == view_version(vfs, pending->format, pending->folder, pending->data_name);
    workspace_unlock(vfs->ws);
    return current ||
           FAIL(EINVAL, "the tensor may have been changed another way since this view was opened");
}

static void renew_basis(struct vfs *vfs, const struct pending *pending)
{
    workspace_begin_edit(vfs->ws);
    pending->pin.content->basis =
        view_version(vfs, pending->format, pending->folder, pending->data_name);
    workspace_end_edit(vfs->ws);
}

static bool import_pending(struct vfs *vfs, struct pending *pending, struct vfs_changes *changes)
{
    enum import_result result = check_basis(vfs, pending)
                                    ? views_import(vfs, pending->format, &pending->reader,
                                                   pending->folder, pending->data_name, changes)
                                    : IMPORT_FAILED;
    if (result == IMPORT_DONE)
        renew_basis(vfs, pending);
    struct error cause = *last_error();
    views_note_import(vfs->ws, pending->pin.content, pending->pin.version,
                      result == IMPORT_DONE ? NULL : cause.message);
    unpin_content(&pending->pin);
    node_unref(pending->folder, 1);
    *last_error() = cause;
    /* If it was written to meanwhile, that writer's close will try again. */
    return result != IMPORT_FAILED || cause.code == ESTALE || FAIL_IN("%s", pending->data_name);
}

bool views_import_written(struct vfs *vfs, struct node *input, struct vfs_changes *changes)
{
    struct pending pending = {0};
    workspace_lock_shared(vfs->ws);
    bool is_input = input->kind == NODE_FILE && node_role(vfs->ws, input) == ROLE_VIEW_INPUT;
    workspace_unlock(vfs->ws);
    if (!is_input)
        return true;
    pthread_mutex_lock(&vfs->views->import_lock);
    workspace_lock_shared(vfs->ws);
    bool ok = find_pending(vfs->ws, input, &pending);
    workspace_unlock(vfs->ws);
    ok = ok && (!pending.pin.content || import_pending(vfs, &pending, changes));
    pthread_mutex_unlock(&vfs->views->import_lock);
    return ok;
}

void views_tidy_written(struct vfs *vfs, struct node *input, unsigned own_writers)
{
    struct workspace *ws = vfs->ws;
    workspace_begin_edit(ws);
    const struct content *content = input->content;
    /* If this fails, it stays behind as a file that the commit ignores. */
    if (node_role(ws, input) == ROLE_VIEW_INPUT && content->writers == own_writers &&
        content_is_spent(content))
        (void)!edit_remove(ws, input);
    workspace_end_edit(ws);
}
