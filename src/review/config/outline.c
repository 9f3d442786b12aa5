#include "review/config/outline.h"

/* No model nests its numbered parts deeper, and each level costs a copy of the name. */
enum { LEVELS_MAX = 6 };

struct building {
    struct outline *outline;
    const char *prefix, *model_type;
    const struct model *const *dense;
    bool source_is_wrapped;
    struct buf scratch;
};

/* Finds the start of `text` in the map, or adds it at `next`. `*key` is NULL if it was there. */
static bool find_or_add(struct building *building, struct map *map, const char *text,
                        const char *end, size_t next, uint32_t *position, const char **key)
{
    AUTO_BUF struct buf start = {0};
    buf_add(&start, text, (size_t)(end - text));
    if (!buf_ok(&start))
        return false;
    *key = NULL;
    *position = map_get(map, start.data);
    if (*position != NOT_FOUND)
        return true;
    *position = (uint32_t)next;
    *key = arena_strdup(&building->outline->arena, start.data);
    return *key && map_add(map, *key, next, NULL);
}

static void count_member(struct outline *outline, struct member *member, enum moment moment)
{
    struct numbering *numbers = &outline->stacks.items[member->stack].numbers[moment];
    if (member->exists[moment])
        return;
    member->exists[moment] = true;
    numbers->lowest = numbers->count++ ? min_u64(numbers->lowest, member->number) : member->number;
    numbers->highest = max_u64(numbers->highest, member->number);
}

/* `digits` lies in the place's plain name, and `shown` is the same number in its full name. */
static bool enter_member(struct building *building, struct place *place, const char *digits,
                         const char *shown)
{
    struct outline *outline = building->outline;
    struct member member = {.number = strtoull(digits, NULL, 10), .origin = NOT_FOUND};
    struct stack stack = {.parent = place->inner};
    const char *key;
    if (!find_or_add(building, &outline->member_by_name, place->plain, strchr(digits, '.'),
                     outline->members.count, &place->inner, &key))
        return false;
    if (!key)
        return true;
    if (!find_or_add(building, &outline->stack_by_name, place->plain, digits, outline->stacks.count,
                     &member.stack, &stack.plain))
        return false;
    if (stack.plain) {
        stack.name = arena_copy(&outline->arena, place->name, (size_t)(shown - place->name));
        if (!stack.name)
            return false;
        stack.scope = scope_of(stack.name + strlen(building->prefix));
    }
    return (!stack.plain || VEC_PUSH(&outline->stacks, stack)) &&
           VEC_PUSH(&outline->members, member);
}

static bool enter_members(struct building *building, struct place *place)
{
    const char *digits = find_number(place->plain), *shown = find_number(place->own);
    for (unsigned level = 0; digits && shown && level < LEVELS_MAX; level++) {
        if (!enter_member(building, place, digits, shown))
            return false;
        if (!level)
            place->outer = place->inner;
        digits = find_number(strchr(digits, '.') + 1);
        shown = find_number(strchr(shown, '.') + 1);
    }
    return true;
}

static bool add_place(struct building *building, struct place place)
{
    place.scope = scope_of(place.own);
    place.is_optional = name_is(place.own, IS_OPTIONAL);
    return enter_members(building, &place) && VEC_PUSH(&building->outline->places, place);
}

/* The result lasts until the next call. */
static const char *plain_name(struct building *building, const char *name, enum moment moment)
{
    buf_truncate(&building->scratch, 0);
    buf_plain_name(&building->scratch, name + strlen(building->prefix), building->model_type,
                   moment == BEFORE || building->source_is_wrapped);
    return buf_ok(&building->scratch) ? building->scratch.data : NULL;
}

static bool add_name(struct building *building, const char *name, const struct spec *spec,
                     enum moment moment, bool is_stored, const struct planned *tensor)
{
    struct outline *outline = building->outline;
    if (!starts_with(name, building->prefix))
        return true;
    struct place new = {name, name + strlen(building->prefix), .outer = NOT_FOUND,
                        .inner = NOT_FOUND};
    const char *plain = plain_name(building, name, moment);
    uint32_t position;
    if (!plain || !find_or_add(building, &outline->place_by_name, plain, plain + strlen(plain),
                               outline->places.count, &position, &new.plain))
        return false;
    if (new.plain && !add_place(building, new))
        return false;
    struct place *place = &outline->places.items[position];
    if (place->is_stored[moment])
        return true;
    place->spec[moment] = spec;
    place->is_stored[moment] = is_stored;
    place->tensor = tensor ? tensor : place->tensor;
    for (uint32_t at = place->inner; at != NOT_FOUND;) {
        struct member *member = &outline->members.items[at];
        count_member(outline, member, moment);
        at = outline->stacks.items[member->stack].parent;
    }
    return true;
}

/* DeepSeek's layer that predicts further tokens, put back behind the others, is not counted. */
static bool is_in_restored_extra(const struct plan *plan, const char *name)
{
    char mark[PATH_MAX];
    const char *digits = find_number(name);
    if (!digits ||
        !path_format(mark, "%.*s.eh_proj.weight", (int)(strchr(digits, '.') - name), name))
        return false;
    const struct planned *tensor = plan_find(plan, mark);
    return tensor && !tensor->was && !source_find(plan->source, name);
}

/* The tensor of the plan, if neither it nor the source's that it was is quantised. */
static const struct planned *find_unrecoded(const struct building *building,
                                            const struct plan *plan, const char *name)
{
    const struct planned *planned = plan_find(plan, name);
    const struct tensor *was = planned ? planned->was : NULL;
    if (!was || !starts_with(was->name, building->prefix))
        return planned;
    was = model_find(building->dense[BEFORE], was->name + strlen(building->prefix));
    return was && !was->recipe ? planned : NULL;
}

static bool add_dense(struct building *building, const struct plan *plan, enum moment moment)
{
    VEC_EACH (tensor, &building->dense[moment]->tensors) {
        const char *name =
            arena_printf(&building->outline->arena, "%s%s", building->prefix, tensor->name);
        if (!name || !add_name(building, name, &tensor->spec, moment, true,
                               moment == AFTER ? find_unrecoded(building, plan, name) : NULL))
            return false;
    }
    return true;
}

static bool add_plan(struct building *building, const struct plan *plan)
{
    if (building->dense[AFTER] && !add_dense(building, plan, AFTER))
        return false;
    VEC_EACH (tensor, &plan->tensors)
        if (!building->dense[AFTER] && (tensor->was || !is_in_restored_extra(plan, tensor->name)) &&
            !add_name(building, tensor->name, tensor->spec, AFTER, true, tensor))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs) {
        const struct planned *target = plan_find(plan, pair->value);
        if (target && !add_name(building, pair->key, target->spec, AFTER, false, NULL))
            return false;
    }
    return true;
}

static bool add_source(struct building *building, const struct source *source)
{
    if (building->dense[BEFORE] && !add_dense(building, NULL, BEFORE))
        return false;
    VEC_EACH (tensor, &source->model.tensors)
        if (!building->dense[BEFORE] &&
            !add_name(building, tensor->name, &tensor->spec, BEFORE, true, NULL))
            return false;
    VEC_EACH (pair, &source->model.metadata.pairs) {
        const struct tensor *target = source_find(source, pair->value);
        if (target && !add_name(building, pair->key, &target->spec, BEFORE, false, NULL))
            return false;
    }
    return true;
}

static bool find_origins(struct building *building)
{
    struct outline *outline = building->outline;
    VEC_EACH (place, &outline->places) {
        const struct tensor *was = place->tensor ? place->tensor->was : NULL;
        if (!was || place->outer == NOT_FOUND || !starts_with(was->name, building->prefix))
            continue;
        struct member *member = &outline->members.items[place->outer];
        if (member->origin != NOT_FOUND)
            continue;
        const char *plain = plain_name(building, was->name, BEFORE);
        if (!plain)
            return false;
        member->has_other_bytes =
            planned_is_modified(place->tensor) && !planned_is_renamed(place->tensor);
        member->origin = outline->places.items[map_get(&outline->place_by_name, plain)].outer;
        outline->has_moved_members |= member->origin != place->outer;
    }
    return true;
}

/* A stack that has moved to a new prefix as a whole is still the one that a config counts. */
static void follow_moved_stacks(struct outline *outline)
{
    VEC_EACH (member, &outline->members) {
        if (member->origin == NOT_FOUND)
            continue;
        struct stack *new = &outline->stacks.items[member->stack];
        const struct stack *old =
            &outline->stacks.items[outline->members.items[member->origin].stack];
        if (!old->numbers[AFTER].count && !new->numbers[BEFORE].count)
            new->numbers[BEFORE] = old->numbers[BEFORE];
    }
}

bool outline_build(struct outline *outline, const struct plan *plan, const char *prefix,
                   const char *model_type, const struct model *const dense[static MOMENTS])
{
    struct building building = {outline, prefix, model_type, dense};
    VEC_EACH (tensor, &plan->source->model.tensors)
        if (starts_with(tensor->name, prefix) && name_is_wrapped(tensor->name + strlen(prefix)))
            building.source_is_wrapped = true;
    /* The plan comes first, so that messages have the names that the mount shows. */
    bool ok =
        add_plan(&building, plan) && add_source(&building, plan->source) && find_origins(&building);
    if (ok)
        follow_moved_stacks(outline);
    buf_free(&building.scratch);
    return ok;
}

void outline_free(struct outline *outline)
{
    free(outline->places.items);
    free(outline->members.items);
    free(outline->stacks.items);
    map_free(&outline->place_by_name);
    map_free(&outline->member_by_name);
    map_free(&outline->stack_by_name);
    arena_free(&outline->arena);
}

const struct member *outline_member(const struct outline *outline, const struct stack *stack,
                                    uint64_t number)
{
    AUTO_BUF struct buf name = {0};
    buf_printf(&name, "%s%" PRIu64, stack->plain, number);
    uint32_t position = buf_ok(&name) ? map_get(&outline->member_by_name, name.data) : NOT_FOUND;
    return position == NOT_FOUND ? NULL : &outline->members.items[position];
}

const struct member *outline_origin(const struct outline *outline, const struct stack *stack,
                                    uint64_t number)
{
    const struct member *member = outline_member(outline, stack, number);
    return member && member->origin != NOT_FOUND ? &outline->members.items[member->origin] : NULL;
}

bool outline_is_at_moved_end(const struct outline *outline, uint32_t member)
{
    const struct member *own = &outline->members.items[member];
    const struct numbering *numbers = outline->stacks.items[own->stack].numbers;
    return numbers[BEFORE].highest != numbers[AFTER].highest &&
           (own->number == numbers[BEFORE].highest || own->number == numbers[AFTER].highest);
}
