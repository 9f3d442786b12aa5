#include "workspace/scratch.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/report.h"
#include "base/sys.h"
#include "draft/roles.h"
#include "draft/undo_effects.h"
#include "expr/copy.h"
#include "expr/overlay.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

static bool list_scratch(const struct draft *draft, node_list *found)
{
    TREE_EACH (node, &draft->tree)
        if (node->face.kind != FACE_FOLDER && node_role(draft, node) == ROLE_SCRATCH &&
            !VEC_PUSH(found, node))
            return false;
    return true;
}

static bool is_swap_file(const char *name)
{
    /* The last is what stfs 0.1.0 left of a view that it was reading in. */
    static const char *const patterns[] = {".*.sw[a-px]", ".sw[a-px]",   ".*.swpx",
                                           ".#*",         ".*.kate-swp", ".stfs-work-*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* Makes, below `path`, the folders that lead to `folder`, and leaves the last of them in `path`. */
static bool make_folders(PATH_OUT(path), const struct node *folder)
{
    if (folder->parent &&
        !(make_folders(path, folder->parent) && path_join(path, path, folder->name)))
        return false;
    if (path_is_folder(path))
        return true;
    return path_unused(path, path) && io_make_folder(path, 0700) && io_sync_parent(path);
}

/* A link takes no room, which matters when the disk is full. Nothing else may need the file. */
static bool link_out(struct expr *bytes, const char *path)
{
    const struct staged_file *staged = bytes->staged;
    if (bytes->kind != &overlay_kind || overlay_base(bytes) || !staged->path)
        return false;
    if (staged->uses[USE_SHOWN] > 1 || staged->uses[USE_KEPT] || staged_is_shared(staged) ||
        staged->store->stage->read_only)
        return false;
    expr_seal(bytes);
    return expr_sync(bytes) && sys_link(staged->path, path) == 0;
}

static bool copy_out(struct expr *bytes, const char *path)
{
    AUTO_CLOSE struct file out = NO_FILE;
    uint64_t size = expr_size(bytes);
    if (!file_open(&out, path, O_WRONLY | O_CREAT | O_EXCL, 0600))
        return false;
    if (file_resize(out, size) && expr_copy(bytes, 0, size, out, 0) && file_sync(out))
        return true;
    sys_remove(path);
    return false;
}

struct rescue {
    struct workspace *ws;
    const char *target;
    bool source_stays;
    bool stage_keeps_it; /* so the copy must not share its file */
};

static bool write_out(const struct rescue *rescue, const struct node *node, struct expr *bytes,
                      const char *path)
{
    if (!bytes)
        return sys_symlink(node->face.detail->target, path) == 0 ||
               FAIL_ERRNO("cannot create %s", path);
    return (!rescue->stage_keeps_it && link_out(bytes, path)) || copy_out(bytes, path);
}

/* Turns `path` into a free place for `name` in the folder PATH.unsaved, and makes its folders. */
static bool place_in_unsaved(PATH_OUT(path), const struct node *folder, const char *name)
{
    if (!path_format(path, "%s.unsaved", path) || !make_folders(path, folder))
        return false;
    return path_join(path, path, name) && path_unused(path, path);
}

static bool save_if_of_worth(const struct rescue *rescue, const struct node *node)
{
    AUTO_EXPR struct expr *bytes = NULL;
    if (node->face.kind == FACE_FILE) {
        bytes = face_expr(&node->face, rescue->ws->draft.source);
        if (!bytes)
            return false;
        if (!expr_size(bytes) || (rescue->source_stays && !node->face.bytes))
            return true;
    }
    if (is_swap_file(node->name))
        return true;
    if (expr_find_lost(bytes)) {
        notice("%s is no part of the model, and its staged bytes are lost", node->name);
        return true;
    }
    char path[PATH_MAX];
    if (!path_copy(path, rescue->target) || !place_in_unsaved(path, node->parent, node->name))
        return false;
    if (!write_out(rescue, node, bytes, path) || !io_sync_parent(path))
        return false;
    notice("%s is no part of the model, so it is kept as %s%s", node->name, path,
           expr_is_suspect(bytes) ? "; it may be half written" : "");
    return true;
}

static bool remove_saved(struct workspace *ws, const struct node *node)
{
    AUTO_CHANGE struct change change = {.announce = true};
    change_remove(&change, node_path(node, &change.arena));
    if (steps_apply_quietly(ws, &change))
        return true;
    /* A full disk must not stop what would free it, so the file then goes with the stage. */
    if (ws->standing.frozen || !change_ok(&change))
        return false;
    return history_apply(&ws->history, &ws->draft, &change) || workspace_freeze(ws);
}

bool scratch_evacuate(struct workspace *ws, const char *target, bool source_stays)
{
    AUTO_VEC node_list nodes = {0};
    struct rescue rescue = {ws, target, source_stays};
    if (!list_scratch(&ws->draft, &nodes))
        return false;
    VEC_EACH (node, &nodes) {
        if (!save_if_of_worth(&rescue, *node))
            return FAIL_IN("cannot keep %s", (*node)->name);
        if (!remove_saved(ws, *node))
            return false;
    }
    return true;
}

bool scratch_rescue(struct workspace *ws, const struct change *undo)
{
    AUTO_VEC node_list nodes = {0};
    char target[PATH_MAX];
    struct rescue rescue = {ws, target, .source_stays = true, .stage_keeps_it = true};
    if (!undo_lost_scratch(undo, &ws->draft, &nodes) || !setup_target(workspace_setup(ws), target))
        return false;
    VEC_EACH (node, &nodes)
        if (!save_if_of_worth(&rescue, *node))
            return FAIL_IN("cannot keep %s", (*node)->name);
    return true;
}

bool scratch_keep_companions(struct workspace *ws, const struct plan *plan, const char *target)
{
    struct rescue rescue = {ws, target, .stage_keeps_it = true};
    VEC_EACH (file, &plan->files)
        if (file->bytes && !save_if_of_worth(&rescue, draft_find(&ws->draft, file->shown_as)))
            return FAIL_IN("cannot keep %s", file->shown_as);
    return true;
}

bool scratch_evacuate_stage(struct workspace *ws)
{
    char path[PATH_MAX];
    /* A stage in a place of its own may be on another disk, so it stays there. */
    bool located = *ws->stage_parent ? path_copy(path, ws->stage.folder)
                                     : setup_target(workspace_setup(ws), path);
    if (!located || !place_in_unsaved(path, ws->draft.tree.root, "stage"))
        return false;
    if (!io_rename_new(ws->stage.folder, path) || !io_sync_parent(path))
        return false;
    notice("the stage may hold scratch files, so it is kept as %s; its journal says which data "
           "file is which",
           path);
    return true;
}

static bool flatten(struct workspace *ws, const struct node *node)
{
    struct source *source = ws->draft.source;
    AUTO_EXPR struct expr *bytes = face_expr(&node->face, source);
    AUTO_EXPR struct expr *flat = bytes ? overlay_flatten(&ws->journal.staged_files, bytes) : NULL;
    if (!flat)
        return false;
    struct face face = node->face;
    struct detail fields = {0};
    face.bytes = flat;
    /* A tensor that is parked under another name still knows its dtype and shape. */
    if (face.nature == NATURE_TENSOR) {
        fields.spec = face_spec(&face, source);
        fields.true_name = face_true_name(&face, source);
        fields.size =
            face_detail(&face).spec ? face.detail->size : face_origin(&face, source)->size;
    } else {
        face.nature = NATURE_PLAIN;
    }
    AUTO_CHANGE struct change change = {0};
    change_set_with(&change, node_path(node, &change.arena), face, &fields, true);
    return steps_apply_quietly(ws, &change);
}

bool scratch_flatten(struct workspace *ws)
{
    AUTO_VEC node_list nodes = {0};
    if (!list_scratch(&ws->draft, &nodes))
        return false;
    VEC_EACH (node, &nodes) {
        if (expr_find_lost((*node)->face.bytes))
            return FAIL(EIO, "the staged bytes of %s are lost; remove it", (*node)->name);
        while ((*node)->face.kind == FACE_FILE && !flatten(ws, *node))
            if (!steps_make_room(ws))
                return false;
    }
    return true;
}

bool scratch_describe(struct workspace *ws, const char *model, struct buf *records)
{
    AUTO_VEC node_list nodes = {0};
    AUTO_CHANGE struct change change = {.kind = CHANGE_QUIET};
    if (!list_scratch(&ws->draft, &nodes))
        return false;
    if (!nodes.count)
        return true;
    VEC_EACH (node, &nodes) {
        struct face face = (*node)->face;
        face.origin = NO_ORIGIN;
        change_set(&change, node_path(*node, &change.arena), &face);
    }
    struct journal_head head = {true, *ws->output, ws->draft.nested};
    snprintf(head.model, sizeof head.model, "%s", model);
    return change_ok(&change) && journal_compose(&ws->journal, &head, NULL, &change, records);
}
