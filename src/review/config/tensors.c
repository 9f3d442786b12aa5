/* The tensors that a loader expects, and that the edits have taken away. */
#include "base/hash.h"
#include "review/config/fit.h"

/* The places whose names differ only in their first number. */
struct family {
    size_t members[MOMENTS];
    bool is_judged; /* it has come or gone as a whole, and that has been dealt with */
};

struct search {
    struct fit *fit;
    uint32_t *family_of;     /* for each place, the first of its family */
    struct family *families; /* at those positions */
    /* For each member, a sum over the families that it has. Layers of one kind have the same. */
    uint64_t (*kinds)[MOMENTS];
    VEC(uint64_t) old_kinds; /* sorted */
    FEW(const char *, 256) keys_gone_off;
};

static bool find_families(struct search *search)
{
    const struct outline *outline = &search->fit->outline;
    AUTO_MAP struct map by_name = {0};
    for (size_t i = 0; i < outline->places.count; i++) {
        const struct place *place = &outline->places.items[i];
        const char *name = place->plain, *digits = find_number(name);
        if (digits)
            name = arena_printf(&search->fit->outline.arena, "%.*s*%s", (int)(digits - name), name,
                                strchr(digits, '.'));
        uint32_t position;
        if (!name || !map_add(&by_name, name, i, &position))
            return false;
        position = position == NOT_FOUND ? (uint32_t)i : position;
        search->family_of[i] = position;
        search->families[position].members[BEFORE] += place->spec[BEFORE] != NULL;
        search->families[position].members[AFTER] += place->spec[AFTER] || place->is_stored[AFTER];
    }
    return true;
}

static int compare_kinds(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool find_kinds(struct search *search)
{
    const struct outline *outline = &search->fit->outline;
    for (size_t i = 0; i < outline->places.count; i++) {
        const struct place *place = &outline->places.items[i];
        const struct family *family = &search->families[search->family_of[i]];
        if (place->outer == NOT_FOUND || !family->members[BEFORE] || !family->members[AFTER])
            continue;
        uint64_t share = hash_bytes(&search->family_of[i], sizeof *search->family_of, 0);
        search->kinds[place->outer][BEFORE] += place->spec[BEFORE] ? share : 0;
        search->kinds[place->outer][AFTER] +=
            place->spec[AFTER] || place->is_stored[AFTER] ? share : 0;
    }
    for (size_t i = 0; i < outline->members.count; i++)
        if (search->kinds[i][BEFORE] && !VEC_PUSH(&search->old_kinds, search->kinds[i][BEFORE]))
            return false;
    VEC_SORT(&search->old_kinds, compare_kinds);
    return true;
}

static bool is_of_old_kind(const struct search *search, size_t layer)
{
    return search->old_kinds.count &&
           bsearch(&search->kinds[layer][AFTER], search->old_kinds.items, search->old_kinds.count,
                   sizeof(uint64_t), compare_kinds);
}

/* Whether it went with a whole layer or expert, of which others are left. Counts judge that. */
static bool went_with_its_member(const struct outline *outline, const struct place *place)
{
    for (uint32_t at = place->inner; at != NOT_FOUND;) {
        const struct member *member = &outline->members.items[at];
        const struct stack *stack = &outline->stacks.items[member->stack];
        bool is_run = !has_gap(stack->numbers[BEFORE]);
        if (!member->exists[AFTER] && stack->numbers[AFTER].count && (is_run || stack->is_counted))
            return true;
        at = stack->parent;
    }
    return false;
}

/* A tool may drop a single setting that has its default, but not a whole tower's. */
static bool has_gone_off(const struct statement *setting)
{
    struct stated after = setting->after;
    if (setting->role == KEY_RATE || setting->is_entry || !statement_has_changed(setting))
        return false;
    bool is_zero = stated_starts(after, '0') && after.text.length == 1;
    bool is_on = stated_starts(after, 't') && starts_with(setting->name, "no_");
    return is_zero || is_on || stated_starts(after, 'f') || stated_starts(after, 'n') ||
           (stated_starts(setting->before, '{') && !after.number);
}

static bool was_turned_off(const struct search *search, const struct place *place)
{
    VEC_EACH (key, &search->keys_gone_off)
        if (key_speaks_of(*key, place->plain))
            return true;
    return false;
}

/* Loaders fill each name of the tokens' table from any other. ties.c judges the head. */
static bool has_stand_in(const struct fit *fit, const struct place *place)
{
    if (source_is_gguf(fit->plan->source))
        return str_eq(place->name, "output.weight");
    return fit->embedding && fit->old_embedding &&
           spec_same_shape(&fit->old_embedding->spec, place->spec[BEFORE]) &&
           (name_is(place->own, IS_HEAD) || name_is(place->own, IS_EMBEDDING));
}

static bool is_in_counted_stack(const struct outline *outline, size_t member)
{
    return outline->stacks.items[outline->members.items[member].stack].is_counted;
}

static bool check_place(struct search *search, size_t position)
{
    struct fit *fit = search->fit;
    const struct place *place = &fit->outline.places.items[position];
    struct family *family = &search->families[search->family_of[position]];
    if (!place->is_stored[BEFORE] || place->is_stored[AFTER] || family->is_judged)
        return true;
    if (went_with_its_member(&fit->outline, place) || place->is_optional)
        return true;
    if (place->spec[AFTER])
        return !fit->is_strict || has_stand_in(fit, place) ||
               fit_warn_at(fit, place->name,
                           "it is now a tie, which loaders do not restore; untie it");
    if (!fit->is_strict &&
        (place->outer == NOT_FOUND || !is_in_counted_stack(&fit->outline, place->outer)))
        return true;
    if (family->members[AFTER])
        return (fit->has_new_placement && is_of_old_kind(search, place->outer)) ||
               fit_warn_at(
                   fit, place->name,
                   "the other layers still have this tensor, and %s; put it back, or fill it with "
                   "zeros to switch it off",
                   fit_lack(fit));
    family->is_judged = true;
    if (!fit->is_strict || was_turned_off(search, place) || has_stand_in(fit, place))
        return true;
    return fit_warn_at(fit, place->name,
                       "the config still asks for it%s, and %s; put it back under this name, or "
                       "change the config",
                       place->outer == NOT_FOUND ? "" : " in each layer", fit_lack(fit));
}

static bool check_new_layers(const struct search *search)
{
    struct fit *fit = search->fit;
    for (size_t i = 0; i < fit->outline.members.count; i++) {
        const struct member *layer = &fit->outline.members.items[i];
        const struct stack *stack = &fit->outline.stacks.items[layer->stack];
        if (layer->exists[BEFORE] || !search->kinds[i][AFTER] || is_of_old_kind(search, i) ||
            !(fit->is_strict || stack->is_counted))
            continue;
        if (!fit_warn(fit,
                      "the new layer %s%" PRIu64
                      " lacks tensors that the other layers have; copy those too",
                      stack->name, layer->number))
            return false;
    }
    return true;
}

/* A loader builds all layers of one kind with a bias, or none. */
static bool check_new_bias(struct search *search, size_t position)
{
    struct fit *fit = search->fit;
    const struct place *bias = &fit->outline.places.items[position];
    struct family *family = &search->families[search->family_of[position]];
    if (!fit->is_strict || family->members[BEFORE] || family->is_judged ||
        !ends_with(bias->plain, ".bias"))
        return true;
    family->is_judged = true;
    const char *name = arena_printf(&fit->outline.arena, "%.*sweight",
                                    (int)(strlen(bias->plain) - strlen("bias")), bias->plain);
    if (!name)
        return false;
    uint32_t weight = map_get(&fit->outline.place_by_name, name);
    if (weight == NOT_FOUND ||
        search->families[search->family_of[weight]].members[AFTER] == family->members[AFTER])
        return true;
    return fit_warn_at(fit, bias->name,
                       "only some layers have this new bias, and a loader expects it in all or in "
                       "none; give the others one of zeros");
}

/* A loader adds or drops its own prefix, but knows no other architecture's. */
static bool check_prefixes(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        const struct tensor *was = place->tensor ? place->tensor->was : NULL;
        if (!was || !starts_with(was->name, fit->prefix))
            continue;
        const char *old = was->name + strlen(fit->prefix);
        size_t had = base_prefix_length(old, fit->model_type),
               has = base_prefix_length(place->own, fit->model_type);
        if (had && has && strncmp(old, place->own, had + 1) != 0 &&
            !base_prefix_length(old + had + 1, fit->model_type))
            return fit_warn_at(
                fit, place->name,
                "a loader looks for it under \"%.*s\"; give it that prefix again, or none",
                (int)had + 1, old);
    }
    return true;
}

bool fit_tensors(struct fit *fit)
{
    const struct outline *outline = &fit->outline;
    bool has_settings = fit->statements.list.count || fit->is_strict;
    if (!has_settings || fit->is_rebuilt || (fit->is_adapter && !fit->is_strict))
        return true;
    struct search search = {fit, mem_zeroed(outline->places.count, sizeof *search.family_of),
                            mem_zeroed(outline->places.count, sizeof *search.families),
                            mem_zeroed(outline->members.count, sizeof *search.kinds)};
    bool ok = search.family_of && search.families && search.kinds && find_families(&search) &&
              find_kinds(&search);
    VEC_EACH (setting, &fit->statements.list)
        if (has_gone_off(setting))
            FEW_ADD(&search.keys_gone_off, setting->name);
    for (size_t i = 0; ok && i < outline->places.count; i++)
        ok = check_place(&search, i);
    for (size_t i = 0; ok && i < outline->places.count; i++)
        ok = check_new_bias(&search, i);
    ok = ok && check_new_layers(&search) && (!fit->is_strict || check_prefixes(fit));
    free(search.family_of);
    free(search.families);
    free(search.kinds);
    free(search.old_kinds.items);
    return ok;
}
