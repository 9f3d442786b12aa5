#include "vfs/view_import.h"

#include "draft/edits.h"
#include "draft/roles.h"
#include "tensor/measure.h"
#include "vfs/view_blocks.h"
#include "vfs/view_doubts.h"
#include "vfs/view_part.h"
#include "workspace/steps.h"

static bool check_not_being_written(const struct node *node)
{
    if (node_is(node, FACE_FILE) && node->open && node->open->writers)
        return FAIL(EBUSY, "%s is still open or mapped for writing; close it first", node->name);
    return true;
}

/* Even a tensor with a problem has a dtype to keep, if its NAME.json can be read. */
static bool look_at_existing(struct capture *existing, struct workspace *ws, struct node *named)
{
    const struct draft *draft = workspace_draft(ws);
    if (!named)
        return true;
    workspace_lock_shared(ws);
    bool is_free = check_not_being_written(named) &&
                   check_not_being_written(tree_sibling(&draft->tree, named, SPEC_SUFFIX));
    workspace_unlock_shared(ws);
    if (!is_free)
        return false;
    /* The kernel follows a tie for those who write through it. Replacing its view unties it. */
    const struct node *data = tensor_behind(draft, named);
    if (!data)
        return true;
    if (!capture_take(existing, draft, data))
        return false;
    if (!capture_read(existing) && last_error()->code != EINVAL)
        return false;
    if (data != named)
        existing->found.name = NULL;
    return true;
}

/* The import has been made as F32. It gets the tensor's dtype back. */
static bool encode_whole(struct workspace *ws, const struct capture *existing,
                         struct import *import, struct expr *values, struct intake *result)
{
    const struct spec *old = existing->found.spec;
    AUTO_EXPR struct expr *before = face_expr(&existing->slot.data, workspace_source(ws));
    uint64_t size;
    import->spec.dtype = old->dtype;
    if (!before)
        return false;
    /* A tensor with a problem may have any size. */
    bool fits =
        spec_same_shape(old, &import->spec) && spec_size(old, &size) && size == expr_size(before);
    struct reencoding job = {&import->spec, fits ? before : NULL, values, &import->losses};
    return reencode(ws, job, NULL, result);
}

static bool import_whole(struct change *change, struct workspace *ws, struct view_place place,
                         struct import *import)
{
    AUTO_CAPTURE struct capture existing = {0};
    AUTO_INTAKE struct intake intake = {0}, values = {0};
    char data_name[PATH_MAX];
    if (!place_data_name(place, data_name))
        return false;
    const char *path = child_path(place.folder, data_name, &change->arena);
    if (!path || !look_at_existing(&existing, ws, place_tensor(workspace_draft(ws), place)))
        return false;
    if (existing.found.spec)
        import->spec = *existing.found.spec;
    bool decodes = view_decodes(place.format, existing.found.spec);
    if (decodes && !measure_check_dtype(import->spec.dtype))
        return false;
    if (decodes)
        import->spec.dtype = &dtypes[DTYPE_F32];
    struct intake *first = decodes ? &values : &intake;
    import->output = intake_writer(first);
    if (!intake_begin(first, ws) || !place.format->import(import) ||
        (decodes && !encode_whole(ws, &existing, import, values.bytes, &intake)))
        return false;
    if (!existing.found.spec)
        doubts_add_missing_tensor(import, data_name);
    struct tensor_value value = {existing.found.name, &import->spec, intake.bytes};
    /* The input goes away and may have been synced, so its bytes must be as safe here. */
    return intake_finish(&intake, true) &&
           doubts_settle(import, data_name, &value, &change->arena) &&
           edit_set_tensor(change, workspace_draft(ws), path, value, true);
}

static bool import_into_part(struct change *change, struct workspace *ws,
                             const struct view_format *format, struct import *import,
                             struct node *data, const char *selector)
{
    AUTO_CAPTURE struct capture existing = {0};
    AUTO_INTAKE struct intake result = {0}, values = {0};
    struct slice slice;
    if (!look_at_existing(&existing, ws, data) ||
        !capture_select(&existing, format, selector, &slice))
        return false;
    AUTO_EXPR struct expr *before = face_expr(&data->face, workspace_source(ws));
    const struct spec *spec = existing.found.spec;
    AUTO_EXPR struct expr *shown = before ? view_bytes(format, before, spec) : NULL;
    bool decodes = view_decodes(format, spec);
    if (!shown ||
        !import_part(ws, format, import, &(struct part){shown, slice}, decodes ? &values : &result))
        return false;
    struct reencoding job = {spec, before, values.bytes, &import->losses};
    if (decodes && !reencode(ws, job, &slice, &result))
        return false;
    uint64_t written = spec_count(&slice.part), all = spec_count(existing.found.spec);
    if (!written)
        return true;
    /* The rest of the tensor has lost nothing. */
    import->losses.nonzero += all - min_u64(written, all);
    /* What an earlier write warned of may lie in another part. */
    struct tensor_value value = {existing.found.name, existing.found.spec, result.bytes,
                                 face_detail(&data->face).note};
    return intake_finish(&result, true) &&
           doubts_settle(import, data->name, &value, &change->arena) &&
           edit_set_tensor(change, workspace_draft(ws), existing.slot.path, value, true);
}

bool import_effects(struct change *change, struct vfs *vfs, struct view_place place,
                    const struct byte_reader *input)
{
    AUTO_IMPORT struct import import = {*input};
    char selector[PATH_MAX];
    struct node *named = place_part(vfs->draft, place, selector);
    if (!named)
        return import_whole(change, vfs->ws, place, &import);
    /* A part of a tie is a part of the shared tensor, however it is written. */
    return place_check_part(vfs->draft, place) &&
           import_into_part(change, vfs->ws, place.format, &import,
                            tree_follow(&vfs->draft->tree, named), selector);
}

static void mark_as_spent(struct change *change, const char *path, const struct node *input)
{
    struct face face = input->face;
    struct detail fields = {.basis = face_detail(&face).basis};
    face.nature = NATURE_SPENT_INPUT;
    change_set_with(change, path, face, &fields, true);
}

struct vfs_changes import_changes(const struct vfs *vfs, struct view_place place)
{
    const struct draft *draft = vfs->draft;
    const struct node *data = tree_follow(&draft->tree, place_tensor(draft, place));
    if (!data)
        return (struct vfs_changes){0};
    const struct node *spec = tree_sibling(&draft->tree, data, SPEC_SUFFIX);
    return (struct vfs_changes){{vfs_id_of(vfs, data), spec ? vfs_id_of(vfs, spec) : 0}};
}

struct pending {
    struct vfs *vfs;
    struct node *input;
    const char *path;
    struct view_place place;
    struct process process;
};

static uint64_t present_version(const struct pending *pending)
{
    const struct draft *draft = pending->vfs->draft;
    return tensor_version(draft, place_tensor(draft, pending->place));
}

static bool import_once(const struct pending *pending)
{
    const struct face *face = &pending->input->face;
    /* A copy of the tensor as it once was would undo whatever has been done to it since. */
    if (face_detail(face).basis && face_detail(face).basis != present_version(pending))
        return FAIL(EINVAL,
                    "the tensor may have been changed another way since this view was opened");
    AUTO_CHANGE struct change change = {0};
    AUTO_HELD struct expr *held = expr_hold(face->bytes);
    struct byte_reader reader = expr_reader(held);
    if (!import_effects(&change, pending->vfs, pending->place, &reader))
        return false;
    mark_as_spent(&change, pending->path, pending->input);
    return steps_apply_edit(pending->vfs->ws, &change, &pending->process);
}

/* If this fails, a later write to the input is refused, or `status` gives a vaguer cause. */
static void note_outcome(const struct pending *pending, const char *failure)
{
    struct error kept = *last_error();
    AUTO_CHANGE struct change change = {0};
    const struct face *face = &pending->input->face;
    struct detail fields = face_detail(face);
    if (failure && fields.note && str_eq(failure, fields.note))
        return;
    if (failure)
        fields.note = failure;
    else
        fields.basis = present_version(pending);
    change_set_with(&change, pending->path, *face, &fields, true);
    (void)!steps_apply_quietly(pending->vfs->ws, &change);
    *last_error() = kept;
}

static bool import_in_gate(struct pending *pending, struct vfs_changes *changes)
{
    const struct draft *draft = pending->vfs->draft;
    const struct node *input = pending->input;
    AUTO_ARENA struct arena arena = {0};
    if (node_role(draft, input) != ROLE_VIEW_INPUT || expr_is_suspect(input->face.bytes))
        return true;
    bool is_spent = input->face.nature == NATURE_SPENT_INPUT;
    if (!place_of_input(&pending->place, draft, input))
        return is_spent;
    pending->path = node_path(input, &arena);
    if (!pending->path)
        return is_spent;
    if (!is_spent) {
        bool is_imported = import_once(pending);
        struct error cause = *last_error();
        note_outcome(pending, is_imported ? NULL : cause.message);
        if (!is_imported)
            return cause.code == IMPORT_INCOMPLETE || FAIL_IN("%s", input->name);
    }
    /* Another close may have imported it, but the kernel may not have heard of that yet. */
    *changes = import_changes(pending->vfs, pending->place);
    return true;
}

bool import_written(struct vfs *vfs, struct node *input, const struct process *process,
                    struct vfs_changes *changes)
{
    struct workspace *ws = vfs->ws;
    workspace_lock_shared(ws);
    bool is_input =
        input->face.kind == FACE_FILE && node_role(vfs->draft, input) == ROLE_VIEW_INPUT;
    workspace_unlock_shared(ws);
    if (!is_input)
        return true;
    if (!workspace_await_gate(ws))
        return false;
    struct pending pending = {vfs, input, .process = process ? *process : steps_caller(ws)};
    bool imported = import_in_gate(&pending, changes);
    workspace_leave_gate(ws);
    return imported;
}

void import_tidy(struct vfs *vfs, const struct node *input, unsigned own_writers)
{
    struct workspace *ws = vfs->ws;
    workspace_lock_shared(ws);
    unsigned writers = input->open ? input->open->writers : 0;
    workspace_unlock_shared(ws);
    if (!face_is_spent_input(&input->face) || writers != own_writers)
        return;
    AUTO_CHANGE struct change change = {0};
    change_remove(&change, node_path(input, &change.arena));
    /* If this fails, it stays behind as a file that the commit ignores. */
    (void)!steps_apply_quietly(ws, &change);
}
