#include "ops/rename.h"

#include "draft/globs.h"
#include "draft/mirror.h"
#include "draft/roles.h"
#include "draft/shuffle.h"
#include "ops/template.h"
#include "workspace/command.h"
#include "workspace/rewrite.h"

struct renaming {
    struct workspace *ws;
    struct rename_result *result;
    struct rewrite rewrite;
    struct globs globs;
    bool has_matched;
    struct plan plan;
    struct map by_old_name, by_new_name; /* of the result */
    struct metadata tie_paths;           /* from each name to its symlink */
    struct shuffle shuffle;
    struct change change;
};

void rename_result_free(struct rename_result *result)
{
    free(result->names.items);
    free(result->kept.items);
    arena_free(&result->arena);
}

/* `*to` is NULL if the name stays. */
static bool find_new_name(struct renaming *renaming, const char *name, const char **to)
{
    bool is_spared = globs_except(&renaming->globs, name);
    if (!rewrite_name(&renaming->rewrite, name, to, &renaming->result->arena))
        return false;
    renaming->has_matched |= *to != NULL;
    if (*to && (is_spared || str_eq(*to, name)))
        *to = NULL;
    return true;
}

static bool consider(struct renaming *renaming, const char *name)
{
    struct rename_result *result = renaming->result;
    struct renamed renamed;
    uint32_t twin;
    if (!find_new_name(renaming, name, &renamed.to))
        return false;
    if (!(renamed.from = arena_strdup(&result->arena, name)))
        return false;
    if (!renamed.to)
        return VEC_PUSH(&result->kept, renamed.from);
    if (!map_add(&renaming->by_old_name, renamed.from, result->names.count, NULL) ||
        !map_add(&renaming->by_new_name, renamed.to, result->names.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return REFUSE("\"%.200s\" and \"%.200s\" would both become \"%.200s\"",
                      result->names.items[twin].from, name, renamed.to);
    return VEC_PUSH(&result->names, renamed);
}

/* Such a tie is text in a file that the user is editing, which stfs must not write behind them. */
static bool check_typed_ties(struct renaming *renaming)
{
    struct workspace *ws = renaming->ws;
    if (!ties_read_typed(&ws->typed_ties, &ws->draft))
        return false;
    VEC_EACH (entry, &ws->typed_ties.by_value) {
        const char *to;
        bool is_tie =
            metadata_get(&renaming->plan.ties, entry->key) ||
            (plan_find(&renaming->plan, entry->value) && !plan_find(&renaming->plan, entry->key));
        if (!is_tie)
            continue;
        if (!find_new_name(renaming, entry->key, &to))
            return false;
        if (to || map_get(&renaming->by_new_name, entry->key) != NOT_FOUND)
            return REFUSE("the tie \"%.200s\" has been typed into " METADATA_FILE
                          "; commit first, or rename it there",
                          entry->key);
    }
    return true;
}

static bool choose_names(struct renaming *renaming, const char *expression)
{
    struct rename_result *result = renaming->result;
    VEC_EACH (tensor, &renaming->plan.tensors)
        if (!consider(renaming, tensor->name))
            return false;
    size_t tensor_count = result->names.count;
    VEC_EACH (tie, &renaming->plan.ties.pairs)
        if (!consider(renaming, tie->key))
            return false;
    result->tie_count = result->names.count - tensor_count;
    if (!check_typed_ties(renaming))
        return false;
    if (!renaming->has_matched)
        return REFUSE("no tensor matches \"%.200s\"", expression);
    return globs_check_used(&renaming->globs);
}

static bool check_new_name(const struct renaming *renaming, const struct renamed *renamed)
{
    bool is_left = map_get(&renaming->by_old_name, renamed->to) != NOT_FOUND;
    if (!is_left && plan_find_tied(&renaming->plan, renamed->to))
        return REFUSE("\"%.200s\" would become \"%.200s\", which exists already", renamed->from,
                      renamed->to);
    return command_check_new_name(&renaming->ws->draft, renamed->to) ||
           FAIL_IN("cannot rename \"%.200s\"", renamed->from);
}

static bool move_tensor(struct renaming *renaming, const struct planned *tensor, const char *to)
{
    if (!plan_check_sound(&renaming->plan, tensor))
        return false;
    if (name_needs_stand_in(tensor->name) || name_needs_stand_in(to))
        return shuffle_add_stand_in(&renaming->shuffle, tensor->path, to, tensor->spec,
                                    tensor->size);
    return shuffle_add_pair(&renaming->shuffle, tensor->path, to);
}

static bool find_tie_paths(struct renaming *renaming)
{
    const struct draft *draft = &renaming->ws->draft;
    struct arena *arena = &renaming->plan.arena;
    TREE_EACH (node, &draft->tree) {
        if (node->face.kind != FACE_LINK || node_role(draft, node) != ROLE_DATA)
            continue;
        const char *path = node_path(node, arena);
        const char *name = path ? name_of_path(path, draft->source, arena) : NULL;
        if (name ? !metadata_set(&renaming->tie_paths, name, path) : last_error()->code != EINVAL)
            return false;
    }
    return true;
}

static bool move_tie(struct renaming *renaming, const struct renamed *tie)
{
    const struct plan *plan = &renaming->plan;
    bool key_is_taken =
        metadata_get(&plan->metadata, tie->to) && !metadata_get(&plan->ties, tie->to);
    if (key_is_taken || !tie_is_possible(plan->source, &plan->metadata, tie->to))
        return REFUSE("the tie \"%.200s\" cannot become \"%.200s\"%s", tie->from, tie->to,
                      key_is_taken ? ", which is a key of the metadata" : "");
    return shuffle_add_pair(&renaming->shuffle, metadata_get(&renaming->tie_paths, tie->from),
                            tie->to);
}

static const char *name_after(const struct renaming *renaming, const char *name)
{
    uint32_t position = map_get(&renaming->by_old_name, name);
    return position == NOT_FOUND ? name : renaming->result->names.items[position].to;
}

static bool check_ties_stay_together(const struct renaming *renaming)
{
    const struct source *source = renaming->plan.source;
    VEC_EACH (tie, &renaming->plan.ties.pairs)
        if (component_of(source, name_after(renaming, tie->key)) !=
            component_of(source, name_after(renaming, tie->value)))
            return REFUSE("the tie \"%.200s\" would lead into another component; untie it first",
                          tie->key);
    return true;
}

static bool link_typed_ties(struct renaming *renaming, const struct planned *tensor, const char *to)
{
    struct workspace *ws = renaming->ws;
    const char *path =
        usual_path(to, draft_naming(&ws->draft), DATA_SUFFIX, &renaming->change.arena);
    return path && ties_link_typed(&renaming->change, &ws->draft, &ws->typed_ties,
                                   draft_find(&ws->draft, tensor->path), path);
}

static bool move_files(struct renaming *renaming)
{
    if (!find_tie_paths(renaming))
        return false;
    VEC_EACH (renamed, &renaming->result->names) {
        const struct planned *tensor = plan_find(&renaming->plan, renamed->from);
        if (!check_new_name(renaming, renamed))
            return false;
        if (!(tensor ? move_tensor(renaming, tensor, renamed->to) : move_tie(renaming, renamed)))
            return false;
    }
    if (!check_ties_stay_together(renaming))
        return false;
    if (!shuffle_effects(&renaming->shuffle, &renaming->change))
        return FAIL_AS(ERROR_REQUEST);
    VEC_EACH (renamed, &renaming->result->names) {
        const struct planned *tensor = plan_find(&renaming->plan, renamed->from);
        if (tensor && !link_typed_ties(renaming, tensor, renamed->to))
            return false;
    }
    return true;
}

static bool rename_in_gate(struct renaming *renaming, const struct rename_request *request)
{
    struct workspace *ws = renaming->ws;
    if (!rewrite_init(&renaming->rewrite, request->expression, request->replacement))
        return FAIL_AS(ERROR_REQUEST);
    if (!command_check_may_edit(ws) || !plan_build(&renaming->plan, &ws->draft))
        return false;
    if (!globs_init(&renaming->globs, NULL, request->choice.excepts, ws->draft.source))
        return false;
    if (!choose_names(renaming, request->expression) || !move_files(renaming))
        return false;
    if (request->choice.dry_run)
        return true;
    AUTO_BUF struct buf summary = {0};
    size_t count = renaming->result->names.count;
    buf_printf(&summary, "rename '%.200s' '%.200s'", request->expression, request->replacement);
    buf_choice(&summary, &request->choice);
    buf_printf(&summary, " (%zu name%s)", count, plural(count));
    return buf_ok(&summary) && command_apply(ws, &renaming->change, summary.data);
}

bool rename_tensors(struct workspace *ws, const struct rename_request *request,
                    struct rename_result *result)
{
    struct renaming renaming = {ws, result, .shuffle.draft = &ws->draft};
    if (!command_begin(ws))
        return false;
    bool ok = rename_in_gate(&renaming, request);
    change_free(&renaming.change);
    shuffle_free(&renaming.shuffle);
    plan_free(&renaming.plan);
    metadata_free(&renaming.tie_paths);
    map_free(&renaming.by_old_name);
    map_free(&renaming.by_new_name);
    globs_free(&renaming.globs);
    rewrite_free(&renaming.rewrite);
    command_end(ws);
    return ok;
}
