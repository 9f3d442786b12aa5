#include "parts/graft.h"

#include "arch/experts.h"
#include "arch/names.h"
#include "base/report.h"
#include "draft/globs.h"
#include "merge/other_rows.h"

/* A weight with its scales, or a tensor by itself. */
enum wish { UNNAMED, WANTED, SPARED };

struct grafting {
    const struct parts_step *step;
    const struct graft_request *request;
    struct graft_result *result;
    struct other_model *other;
    struct globs globs;
    bool *has_prefix_matched;
    struct named_spec *own; /* TARGET's tensors */
    struct map own_groups;  /* by group_key() */
    const char **names;     /* for each of the other's tensors, in TARGET; NULL if it has none */
    enum wish *wishes;      /* likewise, at the position of its group's weight */
    VEC(struct grafted) taken;
    struct map new_names, new_groups;
    struct metadata ties;
};

void graft_result_free(struct graft_result *result)
{
    free(result->added.items);
    free(result->replaced.items);
    free(result->removed.items);
    arena_free(&result->arena);
}

static void grafting_free(struct grafting *grafting)
{
    globs_free(&grafting->globs);
    free(grafting->has_prefix_matched);
    free(grafting->own);
    free(grafting->names);
    free(grafting->wishes);
    free(grafting->taken.items);
    map_free(&grafting->own_groups);
    map_free(&grafting->new_names);
    map_free(&grafting->new_groups);
    metadata_free(&grafting->ties);
}

static const struct named_spec *weight_of(const struct named_spec *tensor)
{
    while (tensor->weight)
        tensor = tensor->weight;
    return tensor;
}

/* The same for a module's weight, whichever scheme stores it. */
static const char *group_key(struct grafting *grafting, const char *weight)
{
    static const char *const endings[][2] = {
        {".qweight", ".weight"}, {".weight_packed", ".weight"}, {"_blocks", ""}};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(weight, endings[i][0]))
            return arena_printf(&grafting->result->arena, "%.*s%s",
                                (int)(strlen(weight) - strlen(endings[i][0])), weight,
                                endings[i][1]);
    return weight;
}

/* The longest FROM counts. Without a GLOB, `*new` is NULL for a name that has none of them. */
static bool find_new_name(struct grafting *grafting, const char *name, const char **new)
{
    const string_list *prefixes = grafting->request->prefixes;
    const char *best = NULL;
    size_t longest = 0;
    VEC_EACH (prefix, prefixes) {
        size_t length = strcspn(*prefix, "=");
        if (strncmp(name, *prefix, length) != 0)
            continue;
        grafting->has_prefix_matched[prefix - prefixes->items] = true;
        if (!best || length >= longest) {
            best = *prefix + length + ((*prefix)[length] == '=');
            longest = length;
        }
    }
    *new = NULL;
    return (!best && prefixes->count && !grafting->request->globs->count) ||
           (*new =
                arena_printf(&grafting->result->arena, "%s%s", best ? best : "", name + longest));
}

static enum wish wish_for(struct grafting *grafting, const char *old, const char *new)
{
    struct globs *globs = &grafting->globs;
    if (!new)
        return UNNAMED;
    bool is_wanted = globs_want(globs, old), is_spared = globs_except(globs, old);
    is_wanted |= globs_want(globs, new);
    is_spared |= globs_except(globs, new);
    return is_spared ? SPARED : is_wanted ? WANTED : UNNAMED;
}

static bool target_has(const struct grafting *grafting, const char *name)
{
    const struct plan *plan = grafting->step->plan;
    return plan_find(plan, name) || metadata_get(&plan->ties, name);
}

static bool survey(struct grafting *grafting)
{
    const struct named_spec *roles = grafting->other->roles;
    for (size_t i = 0; i < grafting->step->plan->tensors.count; i++) {
        const char *key = group_key(grafting, weight_of(&grafting->own[i])->name);
        if (!key || !map_add(&grafting->own_groups, key, i, NULL))
            return false;
    }
    for (size_t i = 0; i < grafting->other->plan.tensors.count; i++) {
        if (!find_new_name(grafting, roles[i].name, &grafting->names[i]))
            return false;
        enum wish wish = wish_for(grafting, roles[i].name, grafting->names[i]);
        enum wish *group = &grafting->wishes[weight_of(&roles[i]) - roles];
        *group = wish > *group ? wish : *group;
    }
    return true;
}

static bool take(struct grafting *grafting, const struct named_spec *tensor, const char *name)
{
    const struct plan *plan = grafting->step->plan;
    const struct planned *old = plan_find(plan, name);
    struct grafted grafted = {tensor, name, old && !grafting->own[old - plan->tensors.items].role};
    other_model_want(grafting->other,
                     &grafting->other->plan.tensors.items[tensor - grafting->other->roles]);
    return map_add(&grafting->new_names, name, 0, NULL) && VEC_PUSH(&grafting->taken, grafted);
}

static bool choose_tensors(struct grafting *grafting)
{
    const struct named_spec *roles = grafting->other->roles;
    for (size_t i = 0; i < grafting->other->plan.tensors.count; i++) {
        size_t weight = (size_t)(weight_of(&roles[i]) - roles);
        if (grafting->wishes[weight] != WANTED)
            continue;
        if (!grafting->names[i] || !grafting->names[weight])
            return REFUSE("--prefix would part \"%.200s\" from its scales", roles[weight].name);
        const char *key = group_key(grafting, grafting->names[weight]);
        if (!key)
            return false;
        bool is_there =
            map_get(&grafting->own_groups, key) != NOT_FOUND || target_has(grafting, key);
        if (grafting->request->only_missing && is_there)
            continue;
        if (!map_add(&grafting->new_groups, key, 0, NULL) ||
            !take(grafting, &roles[i], grafting->names[i]))
            return false;
    }
    return true;
}

/* A tie comes with its tensor. By itself it is a copy, unless TARGET only lacks the second name. */
static bool choose_tie(struct grafting *grafting, const struct pair *tie)
{
    const struct plan *plan = &grafting->other->plan;
    size_t position = map_get(&plan->by_name, tie->value);
    const char *name, *tensor = grafting->names[position];
    if (!find_new_name(grafting, tie->key, &name))
        return false;
    enum wish wish = wish_for(grafting, tie->key, name);
    bool is_taken = tensor && map_get(&grafting->new_names, tensor) != NOT_FOUND;
    bool only_missing = grafting->request->only_missing;
    if (!name || wish == SPARED || (wish != WANTED && !is_taken) ||
        (only_missing && target_has(grafting, name)))
        return true;
    if (is_taken || (only_missing && tensor && plan_find(grafting->step->plan, tensor)))
        return metadata_set(&grafting->ties, name, tensor) &&
               map_add(&grafting->new_names, name, 0, NULL);
    return other_model_check_dense(grafting->other, &plan->tensors.items[position]) &&
           take(grafting, &grafting->other->roles[position], name);
}

static bool check_prefixes(const struct grafting *grafting)
{
    const string_list *prefixes = grafting->request->prefixes;
    for (size_t i = 0; i < prefixes->count; i++)
        if (!grafting->has_prefix_matched[i])
            return REFUSE("no name in %s starts as --prefix %.200s says", grafting->other->path,
                          prefixes->items[i]);
    return true;
}

/* What stays the same when a tensor is saved under another prefix, or its experts in another way.
 */
static const char *likeness_of(struct grafting *grafting, const char *name, const struct spec *spec)
{
    const char *tail = find_number(name), *experts = strstr(name, "." EXPERTS_PART ".");
    if (tail && experts && experts > tail)
        return arena_printf(&grafting->result->arena, "%.*s experts", (int)strcspn(tail, "."),
                            tail);
    if (!tail) {
        const char *dot = strrchr(name, '.');
        dot = dot ? memrchr(name, '.', (size_t)(dot - name)) : NULL;
        tail = dot ? dot + 1 : name;
    }
    struct spec shape = *spec;
    shape.dtype = &dtypes[DTYPE_U8];
    return arena_printf(&grafting->result->arena, "%s %s", tail, spec_label(&shape).text);
}

static bool refuse_double(const char *new, const char *twin)
{
    error_set(EINVAL,
              "\"%.200s\" would be added, but looks like TARGET's \"%.200s\"; match the names with "
              "--prefix, or choose the tensors with a GLOB",
              new, twin);
    if (ends_with(new, twin))
        error_append("if TARGET is a part of that model, first `stfs rename TARGET '^' %.*s`",
                     (int)min_u64(strlen(new) - strlen(twin), 200), new);
    return FAIL_AS(ERROR_REQUEST);
}

/* Such a model would have two sets of weights, and a loader would take one without a word. */
static bool check_no_doubles(struct grafting *grafting)
{
    const struct plan *plan = grafting->step->plan;
    CLEANUP(metadata_free) struct metadata strangers = {0};
    AUTO_MAP struct map matched = {0};
    for (size_t i = 0; i < grafting->other->plan.tensors.count; i++)
        if (grafting->names[i] && !map_add(&matched, grafting->names[i], 0, NULL))
            return false;
    VEC_EACH (tensor, &plan->tensors) {
        if (!tensor->spec || map_get(&matched, tensor->name) != NOT_FOUND)
            continue;
        const char *likeness = likeness_of(grafting, tensor->name, tensor->spec);
        if (!likeness || !metadata_set(&strangers, likeness, tensor->name))
            return false;
    }
    VEC_EACH (new, &grafting->taken) {
        const char *likeness = likeness_of(grafting, new->name, new->tensor->spec);
        const char *twin = likeness ? metadata_get(&strangers, likeness) : NULL;
        if (!likeness || (twin && !target_has(grafting, new->name)))
            return likeness && refuse_double(new->name, twin);
    }
    return true;
}

static bool is_superseded(struct grafting *grafting, const struct named_spec *own)
{
    const char *key = group_key(grafting, weight_of(own)->name);
    return key && map_get(&grafting->new_groups, key) != NOT_FOUND &&
           map_get(&grafting->new_names, own->name) == NOT_FOUND;
}

/* A part that has other names than the one that it is to replace would only lie beside it. */
static bool check_replaces_whole(struct grafting *grafting, const char *prefix)
{
    const char *stays = NULL, *comes = NULL;
    for (size_t i = 0; i < grafting->step->plan->tensors.count; i++) {
        const struct named_spec *own = &grafting->own[i];
        if (starts_with(own->name, prefix) && !is_superseded(grafting, own) &&
            map_get(&grafting->new_names, own->name) == NOT_FOUND &&
            !name_is(own->name + strlen(prefix), IS_OPTIONAL) &&
            !globs_except(&grafting->globs, own->name))
            stays = own->name;
    }
    VEC_EACH (new, &grafting->taken)
        if (starts_with(new->name, prefix) && !target_has(grafting, new->name))
            comes = new->name;
    return !*prefix || !stays || !comes ||
           REFUSE(
               "TARGET's \"%.200s\" would stay, and \"%.200s\" would be new, so the two may name "
               "their tensors differently; to replace all of %.200s*, `stfs rm` it first, and "
               "to add to it, give a GLOB",
               stays, comes, prefix);
}

static bool check_choice(struct grafting *grafting)
{
    const struct graft_request *request = grafting->request;
    if (!check_prefixes(grafting) || !globs_check_used(&grafting->globs))
        return false;
    if (request->globs->count)
        return true;
    VEC_EACH (prefix, request->prefixes)
        if (!request->only_missing && strchr(*prefix, '=') &&
            !check_replaces_whole(grafting, strchr(*prefix, '=') + 1))
            return false;
    /* A file without a config may hold several models with like names, each under its prefix. */
    AUTO_MODEL_CONFIG struct model_config config = {0};
    if (request->prefixes->count && !model_config_of_target(&config, grafting->step->files, ""))
        return false;
    return (request->prefixes->count && !config.file) || check_no_doubles(grafting);
}

static bool warn_of_rows(void *context, uint32_t position, const char *message)
{
    struct grafting *grafting = context;
    notice("warning: %s", message);
    return notes_add(&grafting->taken.items[position].notes, WARNING_CONFIG, message,
                     &grafting->result->arena);
}

static bool check_rows(struct grafting *grafting)
{
    size_t count = grafting->taken.count;
    AUTO_FREE struct named_spec *tensors = mem_zeroed(count, sizeof *tensors);
    AUTO_FREE bool *chosen = mem_zeroed(count, sizeof *chosen);
    bool has_any = false;
    if (!tensors || !chosen)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct grafted *new = &grafting->taken.items[i];
        tensors[i] = (struct named_spec){new->name, new->tensor->spec};
        has_any |= chosen[i] = name_is(new->name, HAS_TOKENS) || name_is(new->name, HAS_LABELS);
    }
    return !has_any ||
           compare_other_rows(&(struct row_comparison){
               grafting->step->files, grafting->step->plan->source, grafting->other->plan.source,
               tensors, chosen, count, "the graft", warn_of_rows, grafting});
}

static bool list_name(struct grafting *grafting, const char *name)
{
    struct graft_result *result = grafting->result;
    return VEC_PUSH(target_has(grafting, name) ? &result->replaced : &result->added, name);
}

static bool add_edits(struct grafting *grafting)
{
    const struct parts_step *step = grafting->step;
    const struct other_model *other = grafting->other;
    for (size_t i = 0; i < step->plan->tensors.count; i++) {
        const char *name = grafting->own[i].name;
        if (is_superseded(grafting, &grafting->own[i]) &&
            !(rework_remove(step->rework, name) && VEC_PUSH(&grafting->result->removed, name)))
            return false;
    }
    VEC_EACH (new, &grafting->taken)
        if (!step_copy(step, other, &other->plan.tensors.items[new->tensor - other->roles],
                       new->name, new->notes) ||
            !list_name(grafting, new->name))
            return false;
    VEC_EACH (tie, &grafting->ties.pairs) {
        const char *now = metadata_get(&step->plan->ties, tie->key);
        if ((!(now && str_eq(now, tie->value)) &&
             !rework_tie(step->rework, tie->key, tie->value)) ||
            !list_name(grafting, tie->key))
            return false;
    }
    return true;
}

bool graft(struct graft_result *result, const struct parts_step *step,
           const struct graft_request *request)
{
    CLEANUP(grafting_free) struct grafting grafting = {step, request, result};
    if (!(grafting.other = other_models_open(step->others, request->other)) ||
        !step_check_same_names(step, grafting.other))
        return false;
    const struct plan *plan = &grafting.other->plan;
    grafting.has_prefix_matched = mem_zeroed(request->prefixes->count, sizeof(bool));
    grafting.own = plan_roles(step->plan);
    grafting.names = mem_zeroed(plan->tensors.count, sizeof *grafting.names);
    grafting.wishes = mem_zeroed(plan->tensors.count, sizeof *grafting.wishes);
    if (!grafting.has_prefix_matched || !grafting.own || !grafting.names || !grafting.wishes ||
        !globs_init(&grafting.globs, request->globs, request->excepts, plan->source) ||
        !survey(&grafting) || !choose_tensors(&grafting))
        return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!choose_tie(&grafting, tie))
            return false;
    return check_choice(&grafting) && check_rows(&grafting) &&
           graft_towers_follow(step, grafting.other, &grafting.new_names) &&
           graft_settings_follow(step, grafting.other, grafting.taken.items, grafting.taken.count,
                                 &result->arena) &&
           other_models_secure(step->others) && add_edits(&grafting);
}
