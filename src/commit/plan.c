#include "commit/plan.h"

#include "commit/plan_metadata.h"
#include "format/content_hash.h"
#include "model/describe.h"
#include "model/mirror.h"

bool plan_add_problem(struct plan *plan, const char *path, const char *message)
{
    struct problem problem = {arena_strdup(&plan->arena, path),
                              arena_strdup(&plan->arena, message)};
    return problem.path && problem.message && VEC_PUSH(&plan->problems, problem);
}

bool plan_blame(struct plan *plan, const struct node *culprit)
{
    if (last_error()->code != EINVAL)
        return false;
    const char *path = node_path(culprit, &plan->arena);
    return path && plan_add_problem(plan, path, last_error()->message);
}

static bool add_warning(struct plan *plan, const char *path, const char *message)
{
    struct problem warning = {path, arena_strdup(&plan->arena, message)};
    return warning.path && warning.message && VEC_PUSH(&plan->warnings, warning);
}

/* A cast brings back no value, so the warning of what it was cast from still holds. */
static bool add_import_warning(struct plan *plan, const struct planned *tensor)
{
    const struct content *content = tensor->content;
    while (content && content->base.uncast && !content->version)
        content = content->base.uncast;
    if (!content || !content->warning || content->warned_version != content->version)
        return true;
    return add_warning(plan, node_path(tensor->node, &plan->arena), content->warning);
}

static bool add_tensor(struct plan *plan, const struct workspace *ws, const struct node *node)
{
    struct description found;
    if (!describe_tensor(ws, node, &found, &plan->arena) && !plan_blame(plan, found.culprit))
        return false;
    uint32_t twin;
    if (!found.name)
        return true;
    if (!VEC_RESERVE(&plan->tensors, 1) ||
        !map_add(&plan->by_name, found.name, plan->tensors.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return FAIL(EINVAL, "two files name the tensor \"%s\"; remove or rename one", found.name) ||
               plan_blame(plan, node);

    struct planned tensor = {found.name, found.spec, found.size, node};
    tensor.was = node->birth == BORN_DATA ? node_origin(ws, node) : NULL;
    if (tensor.was && !node_is_edited(node))
        tensor.unedited = tensor.was;
    else if (!(tensor.content = node_content(ws, node)))
        return false;
    tensor.version = tensor.content ? tensor.content->version : 0;
    plan->tensors.items[plan->tensors.count++] = tensor;
    return add_import_warning(plan, &tensor);
}

static bool check_spec_file(struct plan *plan, const struct workspace *ws, const struct node *node)
{
    bool leftover = node->kind == NODE_LINK || (node->birth == BORN_SPEC && !node_is_edited(node));
    const struct node *data = node_sibling(ws, node, DATA_SUFFIX);
    if (leftover || (data && data->kind == NODE_FILE))
        return true;
    if (data)
        error_set(EINVAL, "a tie shares the dtype and shape of its tensor; remove this file, or "
                          "untie with `cp --remove-destination`");
    else
        error_set(EINVAL,
                  "it is new or edited, but has no %.*s" DATA_SUFFIX
                  " beside it; add that, or remove this file",
                  stem_of(node), node->name);
    return plan_blame(plan, node);
}

static bool check_view_input(struct plan *plan, const struct node *node)
{
    if (node->kind != NODE_FILE || content_is_spent(node->content))
        return true;
    const char *failure = node->content->import_failure;
    error_set(EINVAL,
              "%s; it has not been read into the tensor, so write this file again or remove it",
              content_is_suspect(node->content) ? "it may be half written"
              : failure                         ? failure
                                                : "it is incomplete or was refused");
    return plan_blame(plan, node);
}

static bool add_node(struct plan *plan, const struct workspace *ws, const struct node *node)
{
    const char *path;
    if (node->kind == NODE_FOLDER)
        return true;
    switch (node_role(ws, node)) {
    case ROLE_DATA:
        return node->kind == NODE_LINK || add_tensor(plan, ws, node);
    case ROLE_SPEC:
        return check_spec_file(plan, ws, node);
    case ROLE_SCRATCH:
        return (path = node_path(node, &plan->arena)) && VEC_PUSH(&plan->scratch, path);
    case ROLE_VIEW_INPUT:
        return check_view_input(plan, node);
    case ROLE_METADATA:
        break;
    }
    return true;
}

/* Gives each tensor of the source to at most one successor, and lists those that have none. */
static bool match_with_source(struct plan *plan)
{
    const struct source *source = plan->source;
    AUTO_FREE bool *taken = mem_zeroed(source->tensors.count, sizeof *taken);
    if (!taken)
        return false;
    VEC_EACH (tensor, &plan->tensors)
        if (tensor->was && !planned_is_renamed(tensor))
            taken[source_position(source, tensor->was)] = true;
    VEC_EACH (tensor, &plan->tensors) {
        if (!planned_is_renamed(tensor))
            continue;
        bool *place = &taken[source_position(source, tensor->was)];
        tensor->was = *place ? NULL : tensor->was;
        *place = true;
    }
    /* `install` and `mv` from outside remove a file and create it again. */
    VEC_EACH (tensor, &plan->tensors) {
        const struct tensor *namesake = tensor->was ? NULL : source_find(source, tensor->name);
        if (namesake && !taken[source_position(source, namesake)]) {
            taken[source_position(source, namesake)] = true;
            tensor->was = namesake;
        }
    }
    VEC_EACH (tensor, &source->tensors)
        if (!taken[source_position(source, tensor)] && !VEC_PUSH(&plan->removed, tensor->name))
            return false;
    return true;
}

static bool check_room_for(struct plan *plan, const struct workspace *ws, const char *name)
{
    return mirror_check_room(ws, name) ||
           (last_error()->code == EINVAL && plan_add_problem(plan, ".", last_error()->message));
}

/* After a commit, every tensor and tie gets its usual path, which a scratch file must not be in. */
static bool check_room(struct plan *plan, const struct workspace *ws)
{
    VEC_EACH (tensor, &plan->tensors)
        if (!check_room_for(plan, ws, tensor->name))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs)
        if (map_get(&plan->by_name, pair->value) != NOT_FOUND &&
            !check_room_for(plan, ws, pair->key))
            return false;
    return true;
}

static bool changes_tensors(const struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was || planned_is_renamed(tensor) || planned_is_modified(tensor))
            return true;
    return plan->removed.count;
}

static bool add_hash_warnings(struct plan *plan)
{
    if (!changes_tensors(plan) && !plan->source->lost.count)
        return true;
    string_list stale = {0};
    bool ok = content_hash_warnings(&plan->source->metadata, &plan->metadata, &stale, &plan->arena);
    VEC_EACH (message, &stale)
        ok = ok && add_warning(plan, METADATA_FILE, *message);
    free(stale.items);
    return ok;
}

bool plan_build(struct plan *plan, const struct workspace *ws)
{
    *plan = (struct plan){.source = source_ref(ws->source)};
    bool has_folders = ws->options.tree;
    TREE_EACH (node, &ws->tree) {
        has_folders |= node->kind == NODE_FOLDER;
        if (!add_node(plan, ws, node))
            return false;
    }
    return match_with_source(plan) && plan_metadata(plan, ws) && add_hash_warnings(plan) &&
           (!has_folders || check_room(plan, ws));
}

void plan_free(struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors)
        content_unref(tensor->content);
    source_unref(plan->source);
    metadata_free(&plan->metadata);
    map_free(&plan->by_name);
    free(plan->tensors.items);
    free(plan->removed.items);
    free(plan->problems.items);
    free(plan->warnings.items);
    free(plan->notices.items);
    free(plan->scratch.items);
    arena_free(&plan->arena);
    *plan = (struct plan){0};
}

bool planned_is_modified(const struct planned *tensor)
{
    return tensor->was && (tensor->unedited != tensor->was || !tensor->spec ||
                           !spec_equal(tensor->spec, &tensor->was->spec));
}

bool plan_has_changes(const struct plan *plan)
{
    return changes_tensors(plan) || plan->metadata_changed;
}

static bool check_unchanged(const struct planned *tensor)
{
    return tensor->content->version == tensor->version ||
           FAIL(ESTALE, "tensor \"%s\" was edited while it was being read", tensor->name);
}

bool planned_span(const struct plan *plan, const struct planned *tensor, uint64_t offset,
                  uint64_t size, struct span *span)
{
    if (tensor->content)
        return check_unchanged(tensor) && content_span(tensor->content, offset, size, span);
    *span = span_of_tensor(plan->source, tensor->unedited, offset, size);
    return true;
}

bool planned_read(const struct plan *plan, const struct planned *tensor, void *data, size_t size,
                  uint64_t offset)
{
    if (!tensor->content)
        return source_read(plan->source, tensor->unedited, data, size, offset);
    content_hold(tensor->content);
    bool ok = check_unchanged(tensor) && content_read(tensor->content, data, size, offset);
    content_release(tensor->content);
    return ok;
}
