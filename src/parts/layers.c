#include "parts/layers.h"

#include "arch/keys.h"
#include "arch/names.h"
#include "base/report.h"
#include "parts/gguf_layers.h"
#include "parts/layer_shapes.h"
#include "parts/listed_modules.h"

struct moving {
    const struct parts_step *step;
    const struct restacking *restacking;
    const struct stack_source *target;
    struct arena arena;
};

void restacking_free(struct restacking *restacking)
{
    for (size_t i = 0; i < restacking->source_count; i++) {
        stack_source_free(restacking->sources[i]);
        free(restacking->sources[i]);
    }
    free(restacking->sources);
    free(restacking->picks.items);
    free(restacking->kinds);
}

/* Another model's stack has the name of TARGET's, or else is found as that was. */
static bool add_source(struct restacking *restacking, const struct parts_step *step,
                       struct other_model *other, const char *wanted)
{
    struct stack_source *source = mem_zeroed(1, sizeof *source);
    if (!source)
        return false;
    restacking->sources[restacking->source_count++] = source;
    *source = (struct stack_source){other ? &other->plan : step->plan, other};
    if (!stack_source_survey(source))
        return false;
    const char *name = other ? restacking->sources[0]->stack->name : NULL;
    bool has_name = name && map_get(&source->stacks.by_name, name) != NOT_FOUND;
    const struct layer_stack *stack = stacks_choose(&source->stacks, has_name ? name : wanted);
    return stack_source_choose(source, stack, step->files);
}

static bool find_source(struct restacking *restacking, const struct parts_step *step,
                        const struct layers_request *request, const char *model, size_t *position)
{
    struct other_model *other = model ? other_models_open(step->others, model) : NULL;
    if (model && !(other && step_check_same_names(step, other)))
        return false;
    for (*position = 0; *position < restacking->source_count; ++*position)
        if (restacking->sources[*position]->other == other)
            return true;
    return add_source(restacking, step, other, request->stack);
}

static bool pick_listed(struct restacking *restacking, size_t source, const char *selector)
{
    AUTO_VEC number_list layers = {0};
    if (!numbers_select(&layers, selector, restacking->sources[source]->counts.own))
        return false;
    VEC_EACH (layer, &layers)
        if (!VEC_PUSH(&restacking->picks, (struct pick){source, *layer}))
            return false;
    return restacking->picks.count <= LAYERS_MAX ||
           REFUSE("the stack would have more than %d layers", LAYERS_MAX);
}

static bool pick_others_than(struct restacking *restacking, const char *selector)
{
    AUTO_VEC number_list dropped = {0};
    uint64_t count = restacking->sources[0]->counts.own;
    AUTO_FREE bool *goes = mem_zeroed(count, sizeof *goes);
    if (!goes || !numbers_select(&dropped, selector, count))
        return false;
    VEC_EACH (layer, &dropped)
        goes[*layer] = true;
    for (uint64_t i = 0; i < count; i++)
        if (!goes[i] && !VEC_PUSH(&restacking->picks, (struct pick){0, i}))
            return false;
    return restacking->picks.count || REFUSE("that would drop all %" PRIu64 " layers", count);
}

static bool check_counted(const struct stack_source *target)
{
    const struct model_config *config = &target->config;
    bool builds_model = false;
    VEC_EACH (entry, &config->entries)
        builds_model |= key_names_architecture(entry->path) || key_role(entry->key) == KEY_LAYERS;
    return target->counts.homes.count || !builds_model ||
           REFUSE("%s has no setting, such as " LAYERS_KEY ", that counts the %" PRIu64
                  " layers of %.200s* in plain digits, so it could not follow them",
                  config->file, target->stack->count, target->stack->name);
}

static bool pick_all(struct restacking *restacking, const struct parts_step *step,
                     const struct layers_request *request)
{
    restacking->sources = mem_zeroed(request->lists.count + 1, sizeof(struct stack_source *));
    if (!restacking->sources || !add_source(restacking, step, NULL, request->stack) ||
        !check_counted(restacking->sources[0]))
        return false;
    VEC_EACH (list, &request->lists) {
        size_t source;
        if (!find_source(restacking, step, request, list->model, &source) ||
            !pick_listed(restacking, source, list->selector))
            return false;
    }
    return !request->dropped || pick_others_than(restacking, request->dropped);
}

/* The layers that predict further tokens stay behind the others. */
static uint64_t place_of_extra(const struct restacking *restacking, uint64_t layer)
{
    return layer - restacking->sources[0]->counts.own + restacking->picks.count;
}

static const char *name_at(struct moving *moving, uint64_t place, const char *rest)
{
    return arena_printf(&moving->arena, "%s%" PRIu64 ".%s", moving->target->stack->name, place,
                        rest);
}

static bool is_from(const struct restacking *restacking, size_t place, size_t source,
                    uint64_t layer)
{
    const struct pick *picks = restacking->picks.items;
    return place < restacking->picks.count && picks[place].source == source &&
           picks[place].layer == layer;
}

/* A layer that keeps its place stays there, or else moves to its first. The others are copies. */
static bool place_own(struct moving *moving, const char *name, const struct planned *tensor)
{
    const struct restacking *restacking = moving->restacking;
    struct rework *rework = moving->step->rework;
    uint64_t layer;
    const char *rest = stack_rest(moving->target->stack, name, &layer), *to;
    if (!rest || stays_in_first_layer(moving->target, name))
        return true;
    if (layer >= moving->target->counts.own)
        return place_of_extra(restacking, layer) == layer ||
               ((to = name_at(moving, place_of_extra(restacking, layer), rest)) &&
                rework_move(rework, name, to));
    bool is_placed = is_from(restacking, layer, 0, layer);
    for (size_t place = 0; place < restacking->picks.count; place++) {
        if (place == layer || !is_from(restacking, place, 0, layer))
            continue;
        if (!(to = name_at(moving, place, rest)) ||
            !(is_placed ? step_copy(moving->step, NULL, tensor, to, NULL)
                        : rework_move(rework, name, to)))
            return false;
        is_placed = true;
    }
    return is_placed || rework_remove(rework, name);
}

/* Calls it for each name of a tensor, which a tie is too. */
static bool visit_names(struct moving *moving, size_t source, const char *notes,
                        bool (*visit)(struct moving *, size_t source, const char *name,
                                      const struct planned *, const char *notes))
{
    const struct plan *plan = moving->restacking->sources[source]->plan;
    VEC_EACH (tensor, &plan->tensors)
        if (!visit(moving, source, tensor->name, tensor, notes))
            return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!visit(moving, source, tie->key, plan_find(plan, tie->value), notes))
            return false;
    return true;
}

static bool place_name(struct moving *moving, size_t source, const char *name,
                       const struct planned *tensor, const char *notes)
{
    const struct stack_source *from = moving->restacking->sources[source];
    uint64_t layer;
    const char *rest = stack_rest(from->stack, name, &layer), *to;
    if (!source)
        return place_own(moving, name, tensor);
    if (!rest || stays_in_first_layer(from, name))
        return true;
    for (size_t place = 0; place < moving->restacking->picks.count; place++) {
        if (!is_from(moving->restacking, place, source, layer))
            continue;
        if (!from->other->bytes[tensor - from->plan->tensors.items])
            other_model_want(from->other, tensor);
        else if (!(to = name_at(moving, place, rest)) ||
                 !step_copy(moving->step, from->other, tensor, to, notes))
            return false;
    }
    return true;
}

static bool note_other_settings(struct moving *moving, size_t source, const char **notes)
{
    const struct restacking *restacking = moving->restacking;
    bool is_gguf = source_is_gguf(moving->step->plan->source);
    const char *key = (is_gguf ? gguf_layers_compare : layer_settings_compare)(restacking, source);
    if (!key)
        return true;
    const char *message = arena_printf(
        &moving->arena,
        "its layer is from a model whose config has another %.200s, so it computes something else "
        "here; undo that step",
        key);
    notice("warning: %s has another %s than TARGET",
           is_gguf ? restacking->sources[source]->other->path
                   : restacking->sources[source]->config.file,
           key);
    return message && notes_add(notes, WARNING_CONFIG, message, &moving->arena);
}

/* The first visit of another model's names only wants their tensors. */
static bool move_tensors(struct moving *moving)
{
    size_t count = moving->restacking->source_count;
    for (size_t i = 0; i < count; i++)
        if (!visit_names(moving, i, NULL, place_name))
            return false;
    if (!other_models_secure(moving->step->others))
        return false;
    for (size_t i = 1; i < count; i++) {
        const char *notes = NULL;
        if (!note_other_settings(moving, i, &notes) || !visit_names(moving, i, notes, place_name))
            return false;
    }
    return true;
}

/* Gemma 3n embeds each token once more for each layer, in one table. */
static bool cut_table(struct moving *moving, const struct planned *tensor, size_t axis)
{
    const struct restacking *restacking = moving->restacking;
    const struct stack_source *target = moving->target;
    const struct spec *spec = tensor->spec;
    AUTO_VEC number_list layers = {0};
    bool is_plain = target->roles[tensor - target->plan->tensors.items].role == QUANTISED_NOT;
    if (!is_plain || spec->rank != 2 || spec->shape[axis] % target->counts.own ||
        restacking->source_count > 1)
        return REFUSE("\"%.200s\" has a part for each layer, which stfs can follow only in a dense "
                      "matrix and for TARGET's own layers",
                      tensor->name);
    VEC_EACH (pick, &restacking->picks)
        if (!VEC_PUSH(&layers, pick->layer))
            return false;
    return step_take_indices(moving->step, tensor, axis, &layers,
                             spec->shape[axis] / target->counts.own);
}

static bool cut_tables(struct moving *moving)
{
    const struct stack_source *target = moving->target;
    if (scope_of(target->stack->name).tower > TOWER_TEXT)
        return true;
    VEC_EACH (tensor, &target->plan->tensors) {
        bool has_rows = name_is(tensor->name, HAS_LAYER_ROWS);
        if ((has_rows || name_is(tensor->name, HAS_LAYER_COLUMNS)) && !find_number(tensor->name) &&
            starts_with(tensor->name, target->prefix) && !cut_table(moving, tensor, !has_rows))
            return false;
    }
    return true;
}

static bool rename_module(void *context, const char *entry, string_list *new, struct arena *arena)
{
    const struct restacking *restacking = context;
    const struct stack_source *target = restacking->sources[0];
    struct listed_part part;
    if (!listed_part_of_stack(&part, entry, target->stack))
        return VEC_PUSH(new, entry);
    if (part.is_some_numbers)
        return FAIL(EINVAL, "chooses layers by a pattern; list them one by one first");
    if (!part.digits)
        return VEC_PUSH(new, entry);
    uint64_t layer = strtoull(part.next, NULL, 10);
    if (layer >= target->counts.own)
        return listed_part_renumber(new, entry, part, place_of_extra(restacking, layer), arena);
    VEC_EACH (pick, &restacking->picks)
        if (pick->like == layer &&
            !listed_part_renumber(new, entry, part, (uint64_t)(pick - restacking->picks.items),
                                  arena))
            return false;
    return true;
}

static bool changes_nothing(const struct restacking *restacking)
{
    for (size_t i = 0; i < restacking->picks.count; i++)
        if (!is_from(restacking, i, 0, i))
            return false;
    return restacking->picks.count == restacking->sources[0]->counts.own;
}

static bool store_settings(struct restacking *restacking, const struct parts_step *step)
{
    struct stack_source *target = restacking->sources[0];
    if (source_is_gguf(step->plan->source))
        return gguf_layers_follow(restacking, step->files);
    return model_config_store(&target->config, step->files) &&
           (!target->config.file || layer_settings_follow_alignment(restacking, step->files)) &&
           listed_modules_follow(step->files, step->plan, target->prefix,
                                 (struct module_renaming){rename_module, restacking});
}

bool layers_restack(struct restacking *restacking, const struct parts_step *step,
                    const struct layers_request *request)
{
    if (!pick_all(restacking, step, request))
        return false;
    if (changes_nothing(restacking))
        return true;
    struct stack_source *target = restacking->sources[0];
    restacking->kinds = mem_zeroed(target->counts.own, sizeof *restacking->kinds);
    if (!restacking->kinds || (target->counts.homes.count && !layer_settings_follow(restacking)) ||
        !layer_shapes_check(restacking))
        return false;
    struct moving moving = {step, restacking, target};
    bool ok = store_settings(restacking, step) && cut_tables(&moving) && move_tensors(&moving);
    arena_free(&moving.arena);
    return ok;
}
