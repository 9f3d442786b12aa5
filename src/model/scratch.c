#include "model/scratch.h"

#include <fnmatch.h>

#include "base/report.h"
#include "base/sys.h"
#include "model/edits.h"
#include "model/journal.h"
#include "model/nodes.h"
#include "model/staging.h"

typedef VEC(struct node *) node_list;

/* With the gate held, the nodes stay in the tree until the caller itself removes them. */
static bool list_scratch(struct workspace *ws, node_list *found)
{
    bool ok = true;
    workspace_lock_shared(ws);
    TREE_EACH (node, &ws->tree)
        if (node->kind != NODE_FOLDER && node_role(ws, node) == ROLE_SCRATCH)
            ok = ok && VEC_PUSH(found, node);
    workspace_unlock(ws);
    return ok;
}

static bool is_swap_file(const char *name)
{
    static const char *const patterns[] = {".*.sw[a-px]", ".sw[a-px]", ".*.swpx", ".#*",
                                           ".*.kate-swp"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return starts_with(name, WORK_FILE_PREFIX);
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

static bool write_out(struct content *content, const char *path)
{
    /* A link takes no room, which matters when the disk is full. */
    if (content->data_path && !content->base_limit && staging_sync_data(content) &&
        sys_link(content->data_path, path) == 0)
        return true;
    AUTO_CLOSE struct file out = NO_FILE;
    if (!file_open(&out, path, O_WRONLY | O_CREAT | O_EXCL, 0600))
        return false;
    if (file_resize(out, content->size) && content_copy(content, out, 0) && file_sync(out))
        return true;
    sys_remove(path);
    return false;
}

static bool save(const struct node *node, struct content *content, const char *target)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s.unsaved", target) || !make_folders(path, node->parent) ||
        !path_join(path, path, node->name) || !path_unused(path, path))
        return false;
    if (!(content ? write_out(content, path)
                  : sys_symlink(node->target, path) == 0 || FAIL_ERRNO("cannot create %s", path)) ||
        !io_sync_parent(path))
        return false;
    notice("%s is no part of the model, so it is kept as %s", node->name, path);
    return true;
}

static bool evacuate(struct workspace *ws, struct node *node, const char *target, bool source_stays)
{
    struct content *content = NULL;
    workspace_lock_shared(ws);
    bool ok = node->kind == NODE_LINK || (content = node_content(ws, node));
    workspace_unlock(ws);
    if (!ok)
        return false;
    bool worthless = is_swap_file(node->name) ||
                     (content && (!content->size || (source_stays && !content_is_edited(content))));
    ok = worthless || save(node, content, target) || FAIL_IN("cannot keep %s", node->name);
    content_unref(content);
    workspace_lock_exclusive(ws);
    /* A full disk must not stop what would free it, so the file then goes with the stage. */
    if (ok && !edit_remove(ws, node))
        node->evacuated = true;
    workspace_unlock(ws);
    return ok;
}

bool scratch_evacuate(struct workspace *ws, const char *target, bool source_stays)
{
    node_list nodes = {0};
    bool ok = list_scratch(ws, &nodes);
    VEC_EACH (node, &nodes)
        ok = ok && evacuate(ws, *node, target, source_stays);
    free(nodes.items);
    return ok;
}

bool scratch_evacuate_stage(struct workspace *ws)
{
    char path[PATH_MAX];
    /* A stage in a place of its own may be on another disk, so it stays there. */
    if (!(*ws->stage_parent ? path_copy(path, ws->stage.folder) : workspace_target(ws, path)) ||
        !path_format(path, "%s.unsaved", path) || !make_folders(path, ws->tree.root) ||
        !path_join(path, path, "stage") || !path_unused(path, path) ||
        !io_rename_new(ws->stage.folder, path) || !io_sync_parent(path))
        return false;
    notice("the stage may hold scratch files, so it is kept as %s; its journal says which data "
           "file is which",
           path);
    return true;
}

static bool flatten(struct workspace *ws, struct node *node)
{
    if (!edit_stage_content(ws, node))
        return false;
    content_hold(node->content);
    bool ok = staging_flatten(node->content) && staging_record(node->content);
    content_release(node->content);
    return ok;
}

bool scratch_flatten(struct workspace *ws)
{
    node_list nodes = {0};
    bool ok = list_scratch(ws, &nodes);
    workspace_lock_exclusive(ws);
    VEC_EACH (node, &nodes) {
        (*node)->evacuated = false;
        ok = ok && ((*node)->kind != NODE_FILE || flatten(ws, *node));
    }
    workspace_unlock(ws);
    free(nodes.items);
    return ok;
}

static void describe_folders(struct buf *records, const struct node *folder)
{
    if (!folder->parent)
        return;
    describe_folders(records, folder->parent);
    edit_describe_node(records, folder);
}

bool scratch_describe(struct workspace *ws, const char *output_model, struct buf *records)
{
    node_list nodes = {0};
    bool ok = list_scratch(ws, &nodes);
    if (nodes.count)
        journal_describe_model(records, ws, output_model);
    VEC_EACH (node, &nodes) {
        describe_folders(records, (*node)->parent);
        edit_describe_node(records, *node);
    }
    free(nodes.items);
    return ok && buf_ok(records);
}

static int compare_ids(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

typedef VEC(uint64_t) id_list;

static bool is_listed(void *context, uint64_t id)
{
    const id_list *ids = context;
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof id, compare_ids);
}

bool scratch_sweep_stage(struct workspace *ws)
{
    node_list nodes = {0};
    id_list ids = {0};
    bool ok = !stage_is_attached(&ws->stage) || list_scratch(ws, &nodes);
    VEC_EACH (node, &nodes)
        ok = ok && (!node_is_edited(*node) || VEC_PUSH(&ids, (*node)->content->id));
    VEC_SORT(&ids, compare_ids);
    ok = ok && stage_sweep(&ws->stage, is_listed, &ids);
    free(nodes.items);
    free(ids.items);
    return ok;
}
