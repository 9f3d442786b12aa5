#include "draft/globs.h"
#include "draft/mirror.h"
#include "draft/shuffle.h"
#include "listing/moves.h"
#include "ops/edit.h"
#include "ops/rewrite.h"
#include "ops/template.h"

enum { REGEX, REPLACEMENT };

struct renamed {
    const char *from, *to;
};

struct renaming {
    struct edit *edit;
    struct plan *plan;
    struct rewrite rewrite;
    struct globs globs;
    bool has_matched;
    VEC(struct renamed) names; /* the ties come last */
    size_t tie_count;
    struct map by_old_name, by_new_name; /* of those */
    string_list kept;                    /* the names that stay */
    struct metadata tie_paths;           /* from each name to its symlink */
    struct shuffle shuffle;
    struct arena arena;
};

static void renaming_free(struct renaming *renaming)
{
    rewrite_free(&renaming->rewrite);
    globs_free(&renaming->globs);
    free(renaming->names.items);
    map_free(&renaming->by_old_name);
    map_free(&renaming->by_new_name);
    free(renaming->kept.items);
    metadata_free(&renaming->tie_paths);
    shuffle_free(&renaming->shuffle);
    arena_free(&renaming->arena);
}

static bool read_rewrite(struct rewrite *rewrite, const struct request *request)
{
    return rewrite_init(rewrite, request_argument(request, REGEX),
                        request_argument(request, REPLACEMENT)) ||
           FAIL_AS(ERROR_REQUEST);
}

static bool prepare(struct request *request)
{
    CLEANUP(rewrite_free) struct rewrite rewrite = {0};
    return read_rewrite(&rewrite, request);
}

/* `*to` is NULL if the name stays. */
static bool find_new_name(struct renaming *renaming, const char *name, const char **to)
{
    bool is_spared = globs_except(&renaming->globs, name);
    if (!rewrite_name(&renaming->rewrite, name, to, &renaming->arena))
        return false;
    renaming->has_matched |= *to != NULL;
    if (*to && (is_spared || str_eq(*to, name)))
        *to = NULL;
    return true;
}

static bool consider(struct renaming *renaming, const char *name)
{
    struct renamed renamed;
    uint32_t twin;
    if (!find_new_name(renaming, name, &renamed.to))
        return false;
    if (!(renamed.from = arena_strdup(&renaming->arena, name)))
        return false;
    if (!renamed.to)
        return VEC_PUSH(&renaming->kept, renamed.from);
    if (!map_add(&renaming->by_old_name, renamed.from, renaming->names.count, NULL) ||
        !map_add(&renaming->by_new_name, renamed.to, renaming->names.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return REFUSE("\"%.200s\" and \"%.200s\" would both become \"%.200s\"",
                      renaming->names.items[twin].from, name, renamed.to);
    return VEC_PUSH(&renaming->names, renamed);
}

/* Such a tie is text in a file that the user is editing, which stfs must not write behind them. */
static bool check_typed_ties(struct renaming *renaming)
{
    struct edit *edit = renaming->edit;
    if (!ties_read_typed(edit->typed_ties, edit->draft))
        return false;
    VEC_EACH (entry, &edit->typed_ties->by_value) {
        const char *to;
        bool is_tie =
            metadata_get(&renaming->plan->ties, entry->key) ||
            (plan_find(renaming->plan, entry->value) && !plan_find(renaming->plan, entry->key));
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
    VEC_EACH (tensor, &renaming->plan->tensors)
        if (!consider(renaming, tensor->name))
            return false;
    size_t tensor_count = renaming->names.count;
    VEC_EACH (tie, &renaming->plan->ties.pairs)
        if (!consider(renaming, tie->key))
            return false;
    renaming->tie_count = renaming->names.count - tensor_count;
    if (!check_typed_ties(renaming))
        return false;
    if (!renaming->has_matched)
        return REFUSE("no tensor matches \"%.200s\"", expression);
    return globs_check_used(&renaming->globs);
}

static bool check_new_name(const struct renaming *renaming, const struct renamed *renamed)
{
    bool is_left = map_get(&renaming->by_old_name, renamed->to) != NOT_FOUND;
    if (!is_left && plan_find_tied(renaming->plan, renamed->to))
        return REFUSE("\"%.200s\" would become \"%.200s\", which exists already", renamed->from,
                      renamed->to);
    return edit_check_new_name(renaming->edit, renamed->to) ||
           FAIL_IN("cannot rename \"%.200s\"", renamed->from);
}

static bool move_tensor(struct renaming *renaming, const struct planned *tensor, const char *to)
{
    if (!plan_check_sound(renaming->plan, tensor))
        return false;
    if (name_needs_stand_in(tensor->name) || name_needs_stand_in(to))
        return shuffle_add_stand_in(&renaming->shuffle, tensor->path, to, tensor->spec,
                                    tensor->size);
    return shuffle_add_pair(&renaming->shuffle, tensor->path, to);
}

static bool move_tie(struct renaming *renaming, const struct renamed *tie)
{
    const struct plan *plan = renaming->plan;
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
    return position == NOT_FOUND ? name : renaming->names.items[position].to;
}

static bool check_ties_stay_together(const struct renaming *renaming)
{
    const struct source *source = renaming->plan->source;
    VEC_EACH (tie, &renaming->plan->ties.pairs)
        if (component_of(source, name_after(renaming, tie->key)) !=
            component_of(source, name_after(renaming, tie->value)))
            return REFUSE("the tie \"%.200s\" would lead into another component; untie it first",
                          tie->key);
    return true;
}

static bool link_typed_ties(struct renaming *renaming, const struct planned *tensor, const char *to)
{
    struct edit *edit = renaming->edit;
    const char *path = usual_path(to, draft_naming(edit->draft), DATA_SUFFIX, &edit->change.arena);
    return path && ties_link_typed(&edit->change, edit->draft, edit->typed_ties,
                                   draft_find(edit->draft, tensor->path), path);
}

static bool move_files(struct renaming *renaming)
{
    if (!ties_find_paths(&renaming->tie_paths, renaming->edit->draft, &renaming->arena))
        return false;
    VEC_EACH (renamed, &renaming->names) {
        const struct planned *tensor = plan_find(renaming->plan, renamed->from);
        if (!check_new_name(renaming, renamed))
            return false;
        if (!(tensor ? move_tensor(renaming, tensor, renamed->to) : move_tie(renaming, renamed)))
            return false;
    }
    if (!check_ties_stay_together(renaming))
        return false;
    if (!shuffle_effects(&renaming->shuffle, &renaming->edit->change))
        return FAIL_AS(ERROR_REQUEST);
    VEC_EACH (renamed, &renaming->names) {
        const struct planned *tensor = plan_find(renaming->plan, renamed->from);
        if (tensor && !link_typed_ties(renaming, tensor, renamed->to))
            return false;
    }
    return true;
}

static void add_json(struct buf *out, const struct renaming *renaming)
{
    json_begin_list(out, "renamed");
    VEC_EACH (renamed, &renaming->names) {
        json_begin_object(out, NULL);
        json_put_text(out, "from", renamed->from);
        json_put_text(out, "to", renamed->to);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_text(struct buf *out, const struct renaming *renaming)
{
    const struct request *request = renaming->edit->request;
    AUTO_ROWS struct rows rows = {0};
    size_t ties = renaming->tie_count, tensors = renaming->names.count - ties;
    VEC_EACH (renamed, &renaming->names)
        rows_add(&rows, (struct fold_entry){renamed->from, renamed->to});
    buf_moves_among(out, (struct row_style){"renamed", request->fold, " -> "}, &rows,
                    &renaming->kept);
    buf_printf(out, "%s %zu tensor%s", request->dry_run ? "would rename" : "renamed", tensors,
               plural(tensors));
    if (ties)
        buf_printf(out, " and %zu tie%s", ties, plural(ties));
    buf_char(out, '\n');
}

static bool rename_all(struct edit *edit)
{
    const struct request *request = edit->request;
    const char *expression = request_argument(request, REGEX);
    CLEANUP(renaming_free)
    struct renaming renaming = {edit, &edit->plan, .shuffle.draft = edit->draft};
    if (!read_rewrite(&renaming.rewrite, request) ||
        !globs_init(&renaming.globs, NULL, &request->excepts, edit->plan.source))
        return false;
    if (!choose_names(&renaming, expression) || !move_files(&renaming))
        return false;
    buf_printf(&edit->summary, " '%.200s' '%.200s'", expression,
               request_argument(request, REPLACEMENT));
    if (!edit_apply(edit, renaming.names.count, "name"))
        return false;
    (request->json ? add_json : add_text)(edit->out, &renaming);
    return true;
}

const struct command rename_command = {
    .name = "rename",
    .synopsis = "rename [-n] [--json] [--commit] TARGET REGEX REPLACEMENT [--except GLOB]...",
    .summary = "Stage new names for all matching tensors and ties at once.",
    .help =
        "The first match of REGEX in each name is replaced, and \\1 stands for its first group.\n"
        "REGEX is as for `sed -E`, with \\d for a digit. If two names would collide, nothing\n"
        "is renamed.\n"
        "  --except GLOB   leave the matching names alone; it can be repeated\n"
        "  -n, --dry-run   only say what would change\n" COMMIT_HELP FOLD_HELP "\nExamples:\n"
        "  stfs rename mnt '^_orig_mod\\.' ''\n"
        "  stfs rename mnt '^h\\.(\\d+)\\.' 'model.layers.\\1.'\n",
    .min_operands = 3,
    .max_operands = 3,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters = {[REGEX] = {"REGEX"}, [REPLACEMENT] = {"REPLACEMENT"}},
    .prepare = prepare,
    .edit = rename_all,
};
