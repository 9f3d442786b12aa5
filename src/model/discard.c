#include "model/discard.h"

#include "format/tamper.h"
#include "model/describe.h"
#include "model/edits.h"
#include "model/files.h"
#include "model/globs.h"
#include "model/links.h"
#include "model/mirror.h"
#include "model/scratch.h"
#include "model/staging.h"

static bool drop_everything(struct workspace *ws)
{
    char target[PATH_MAX];
    if (!stage_is_attached(&ws->stage))
        return true;
    bool source_stays = source_check_in_place(ws->source);
    if (!workspace_target(ws, target) || !scratch_evacuate(ws, target, source_stays))
        return FAIL_HINT("remove that file if you do not need it");
    workspace_lock_exclusive(ws);
    ws->had_resumed = ws->resumed = ws->journal_bound = false;
    bool ok = (mirror_source(ws, ws->source, MIRROR_AFRESH) && stage_destroy(&ws->stage)) ||
              workspace_freeze(ws);
    workspace_unlock(ws);
    return ok;
}

struct doomed {
    struct node *node;
    struct content *content;
};

/* A tie to a file that is about to go back to its name in the source. */
struct tie {
    struct node *link;
    const struct tensor *tensor;
    const char *suffix;
};

struct selection {
    struct globs globs;
    VEC(struct doomed) doomed;
    VEC(struct node *) renamed; /* doomed for their new name alone */
    VEC(struct tie) ties;
    string_list restored;
    struct arena arena;
};

static bool find_usual_file(const struct workspace *ws, const char *name, const char *suffix,
                            struct node **found)
{
    AUTO_BUF struct buf path = {0};
    buf_tensor_path(&path, name, ws->options.tree);
    buf_str(&path, suffix);
    *found = path.failed ? NULL : tree_find(&ws->tree, ws->tree.root, path.data);
    return buf_ok(&path);
}

/* Unmarks a file that is to go. */
static bool select_file(struct workspace *ws, struct node *node, struct selection *selection)
{
    const struct tensor *origin = node_origin(ws, node);
    const char *name = describe_name(ws, node, &selection->arena);
    if (!name && last_error()->code != EINVAL)
        return false;
    bool by_name = name && globs_match(&selection->globs, name);
    if (origin && name == origin->name && !node_is_edited(node))
        return true;
    bool by_origin = origin && globs_match(&selection->globs, origin->name);
    if (!by_name && !by_origin)
        return true;
    if (origin && !by_origin && node->birth == BORN_DATA && !VEC_PUSH(&selection->renamed, node))
        return false;
    node->marked = false;
    return VEC_PUSH(
        &selection->doomed,
        (struct doomed){node_ref(node), node_is_edited(node) ? content_ref(node->content) : NULL});
}

/* Undoing a rename must never cost the tensor, nor another that has taken its name. */
static bool select_old_name(struct workspace *ws, const struct node *renamed,
                            struct selection *selection)
{
    const struct tensor *origin = node_origin(ws, renamed);
    struct node *there;
    if (!find_usual_file(ws, origin->name, DATA_SUFFIX, &there))
        return false;
    if (!there || !there->marked)
        return VEC_PUSH(&selection->restored, origin->name);
    return (there->birth == BORN_DATA && there->origin == renamed->origin) ||
           FAIL(EEXIST,
                "%s was renamed from \"%s\", a name that another file has now; discard both, or "
                "rename that file first",
                renamed->name, origin->name);
}

static bool select_tie(struct workspace *ws, struct node *link, struct selection *selection)
{
    const struct node *target = tree_find(&ws->tree, link->parent, link->target);
    if (!target || target->marked || !link->marked || node_role(ws, link) == ROLE_SCRATCH)
        return true;
    const struct node *untied = node_sibling(ws, link, DATA_SUFFIX);
    if (untied && untied->kind == NODE_FILE && untied->marked)
        return fail_as_half_untied(untied, link, target);
    if (!node_origin(ws, target))
        return true;
    struct tie tie = {link, node_origin(ws, target),
                      target->birth == BORN_DATA ? DATA_SUFFIX : SPEC_SUFFIX};
    return VEC_PUSH(&selection->ties, tie) && node_ref(link);
}

static bool select_name(struct selection *selection, const char *name)
{
    return !globs_match(&selection->globs, name) || VEC_PUSH(&selection->restored, name);
}

static bool select_all(struct workspace *ws, struct selection *selection)
{
    TREE_EACH (node, &ws->tree) {
        enum role role = node_role(ws, node);
        node->marked = true;
        if (role != ROLE_SCRATCH && role != ROLE_METADATA && !select_file(ws, node, selection))
            return false;
    }
    VEC_EACH (node, &selection->renamed)
        if (!select_old_name(ws, *node, selection))
            return false;
    VEC_EACH (link, &ws->tree.links)
        if (!select_tie(ws, *link, selection))
            return false;
    VEC_EACH (tensor, &ws->source->tensors)
        if (!select_name(selection, tensor->name))
            return false;
    VEC_EACH (pair, &ws->source->metadata.pairs)
        if (tie_target(ws->source, pair->key) && !select_name(selection, pair->key))
            return false;
    return select_name(selection, METADATA_KEY) && globs_check_used(&selection->globs);
}

static bool point_at(struct workspace *ws, struct node *link, const struct node *target)
{
    return !link || !link->parent || link->kind != NODE_LINK || !target ||
           tree_find(&ws->tree, link->parent, link->target) == target ||
           edit_point_link(ws, link, target);
}

static bool follow_restored(struct workspace *ws, const struct tie *tie)
{
    struct node *target;
    return find_usual_file(ws, tie->tensor->name, tie->suffix, &target) &&
           point_at(ws, tie->link, target);
}

/* A tie comes back as the source has it, but its tensor may have another name by now. */
static bool point_restored_ties(struct workspace *ws, const string_list *restored)
{
    AUTO_FREE struct node **holders = mem_zeroed(ws->source->tensors.count, sizeof(struct node *));
    if (!holders)
        return false;
    TREE_EACH (node, &ws->tree)
        if (node->birth == BORN_DATA && node_origin(ws, node) && node_role(ws, node) == ROLE_DATA)
            holders[node->origin] = node;
    VEC_EACH (name, restored) {
        const struct tensor *tensor = tie_target(ws->source, *name);
        const struct node *data = tensor ? holders[source_position(ws->source, tensor)] : NULL;
        struct node *link;
        if (data && !(find_usual_file(ws, *name, DATA_SUFFIX, &link) && point_at(ws, link, data) &&
                      find_usual_file(ws, *name, SPEC_SUFFIX, &link) &&
                      point_at(ws, link, node_sibling(ws, data, SPEC_SUFFIX))))
            return false;
    }
    return true;
}

/* Restoring comes first, so that a crash can leave a tensor too many but never one too few. */
static bool apply(struct workspace *ws, struct selection *selection)
{
    VEC_EACH (name, &selection->restored)
        if (!mirror_check_room(ws, *name))
            return false;
    VEC_EACH (name, &selection->restored)
        if (!edit_restore(ws, *name))
            return false;
    VEC_EACH (tie, &selection->ties)
        if (!follow_restored(ws, tie))
            return false;
    VEC_EACH (doomed, &selection->doomed) {
        /* Restoring marks the files that it keeps. */
        if (doomed->node->parent && !doomed->node->marked && !edit_remove(ws, doomed->node))
            return false;
        if (!doomed->node->parent)
            staging_reclaim(doomed->content);
    }
    return point_restored_ties(ws, &selection->restored);
}

static bool restore_matching(struct workspace *ws, const string_list *patterns)
{
    struct selection selection = {0};
    workspace_lock_exclusive(ws);
    bool ok = globs_init(&selection.globs, patterns) && select_all(ws, &selection) &&
              (!stage_is_attached(&ws->stage) || apply(ws, &selection));
    VEC_EACH (tie, &selection.ties)
        node_unref(tie->link, 1);
    VEC_EACH (doomed, &selection.doomed) {
        content_unref(doomed->content);
        node_unref(doomed->node, 1);
    }
    workspace_unlock(ws);
    globs_free(&selection.globs);
    free(selection.doomed.items);
    free(selection.renamed.items);
    free(selection.ties.items);
    free(selection.restored.items);
    arena_free(&selection.arena);
    return ok && stage_sync(&ws->stage);
}

static bool discard(struct workspace *ws, const string_list *globs)
{
    files_enter_gate_quietly(ws);
    ws->announcing = true;
    bool ok =
        ws->options.read_only || (workspace_check_writable(ws) && files_check_no_writer(ws) &&
                                  (globs ? restore_matching(ws, globs) : drop_everything(ws)));
    ws->announcing = false;
    workspace_leave_gate(ws);
    return ok;
}

bool discard_all(struct workspace *ws)
{
    return discard(ws, NULL);
}

bool discard_matching(struct workspace *ws, const string_list *globs)
{
    return discard(ws, globs);
}
