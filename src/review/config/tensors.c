/* The tensors that a loader expects, and that the edits have taken away. */
#include <stdio.h>

#include "arch/experts.h"
#include "base/hash.h"
#include "review/config/fit.h"

/* The places whose names differ only in their first number. */
struct family {
    size_t members[MOMENTS];
    bool is_judged; /* it has come or gone as a whole, and that has been dealt with */
};

/* What a layer has of a mixture of experts. */
enum { HAS_SEPARATE = 1, HAS_FUSED_UP = 2, HAS_FUSED_DOWN = 4, HAS_ROUTER = 8 };

struct search {
    struct fit *fit;
    uint32_t *family_of;     /* for each place, the first of its family */
    struct family *families; /* at those positions */
    /* For each member, a sum over the families that it has. Layers of one kind have the same. */
    uint64_t (*kinds)[MOMENTS];
    unsigned (*mixtures)[MOMENTS]; /* for each member */
    VEC(uint64_t) old_kinds;       /* sorted */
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

static void find_mixtures(struct search *search)
{
    VEC_EACH (place, &search->fit->outline.places) {
        const char *name = place->plain;
        unsigned part = find_expert_number(name)                                    ? HAS_SEPARATE
                        : ends_with(name, "." EXPERTS_PART "." FUSED_DOWN)          ? HAS_FUSED_DOWN
                        : mixture_prefix_length(name) && ends_with(name, "up_proj") ? HAS_FUSED_UP
                        : name_is(name, IS_ROUTER)                                  ? HAS_ROUTER
                                                                                    : 0;
        for (enum moment moment = 0; place->outer != NOT_FOUND && moment < MOMENTS; moment++)
            search->mixtures[place->outer][moment] |= place->is_stored[moment] ? part : 0;
    }
}

/* transformers takes the experts of many models both fused and separate. */
static bool is_stored_another_way(const struct search *search, const struct place *place)
{
    if (place->outer == NOT_FOUND)
        return false;
    unsigned before = search->mixtures[place->outer][BEFORE];
    unsigned after = search->mixtures[place->outer][AFTER];
    const struct statement *type = statement_find(&search->fit->statements, TEXT_KEY "/" TYPE_KEY);
    char name[80] = "";
    if (type && stated_starts(type->before, '"'))
        snprintf(name, sizeof name, "%.*s", (int)type->before.text.length - 2,
                 type->before.text.at + 1);
    if ((before ^ after) != (HAS_SEPARATE | HAS_FUSED_UP | HAS_FUSED_DOWN) ||
        !name_is(place->plain, HAS_EXPERTS) || strstr(place->plain, "share"))
        return false;
    const struct expert_layout *layout =
        expert_layout_of(*name ? name : search->fit->model_type, "");
    return layout && (mixture_prefix_length(place->plain) || layout->modules[0]);
}

/* The config has given its place to a layer of another kind, and all of its own kind may go. */
static bool has_given_way(const struct fit *fit, const struct place *place)
{
    if (!fit->has_new_placement || place->outer == NOT_FOUND)
        return false;
    uint32_t origin = fit->outline.members.items[place->outer].origin;
    return origin != NOT_FOUND && origin != place->outer;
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

/* Loaders fill each name of the tokens' table from any other. ties.c or gguf.c judges the head. */
static bool has_stand_in(const struct fit *fit, const struct place *place)
{
    if (source_is_gguf(fit->plan->source))
        return str_eq(place->name, "output.weight");
    return fit->embedding && fit->old_embedding &&
           spec_same_shape(&fit->old_embedding->spec, place->spec[BEFORE]) &&
           (name_is(place->own, IS_HEAD) || name_is(place->own, IS_EMBEDDING));
}

static bool is_dense(const struct spec *spec)
{
    return spec && spec->dtype->kind == KIND_FLOAT && spec->dtype->bits >= 16;
}

/* It was a part of a quantised weight, which is now a dense one. */
static bool has_turned_dense(const struct fit *fit, const struct place *place)
{
    char name[PATH_MAX];
    const char *dot = strstr(place->name, ".weight.");
    dot = dot ? dot : strrchr(place->name, '.');
    if (!dot || str_eq(dot, ".bias") ||
        !path_format(name, "%.*s.weight", (int)(dot - place->name), place->name))
        return false;
    const struct planned *weight = plan_find(fit->plan, name);
    const struct tensor *old = source_find(fit->plan->source, name);
    return weight && is_dense(weight->spec) &&
           (!old || !is_dense(&old->spec) ||
            quantised_has_sign(place->own, SIGN_OF_GROUP | SIGN_OF_SCALES | SIGN_OF_ACTIVATIONS));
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
    if (went_with_its_member(&fit->outline, place) || place->is_optional ||
        is_stored_another_way(search, place))
        return true;
    if (place->spec[AFTER])
        return !fit->is_strict || has_stand_in(fit, place) ||
               fit_warn_at(fit, place->name,
                           "it is now a tie, which loaders do not restore; untie it");
    if (!fit->is_strict &&
        (place->outer == NOT_FOUND || !is_in_counted_stack(&fit->outline, place->outer)))
        return true;
    if (fit->has_new_placement && has_turned_dense(fit, place))
        return true;
    if (family->members[AFTER])
        return (fit_allows_other_kind(fit, place->outer) && is_of_old_kind(search, place->outer)) ||
               fit_warn_at(
                   fit, place->name,
                   "the other layers still have this tensor, and %s; put it back, or fill it with "
                   "zeros to switch it off",
                   fit_lack(fit));
    family->is_judged = true;
    if (!fit->is_strict || was_turned_off(search, place) || has_stand_in(fit, place) ||
        has_given_way(fit, place))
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

/* A tower that is put back needs its settings too, which saving may have dropped with it. */
static bool check_new_towers(struct fit *fit)
{
    bool is_known[TOWER_AUDIO + 1] = {[TOWER_NONE] = true, [TOWER_TEXT] = true};
    VEC_EACH (setting, &fit->statements.list)
        is_known[setting->scope.tower] |= setting->after.text.at && setting->role != KEY_TOKEN_ID;
    VEC_EACH (place, &fit->outline.places)
        is_known[place->scope.tower] |=
            place->spec[BEFORE] || (place->tensor && place->tensor->was);
    VEC_EACH (place, &fit->outline.places)
        if (!is_known[place->scope.tower] && place->outer != NOT_FOUND)
            return fit_warn(fit,
                            "it has no settings for the tower of %s, so a loader would leave that "
                            "out; take the config of the model that the tower is from",
                            place->name);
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
                            mem_zeroed(outline->members.count, sizeof *search.kinds),
                            mem_zeroed(outline->members.count, sizeof *search.mixtures)};
    bool ok = search.mixtures && search.family_of && search.families && search.kinds &&
              find_families(&search) && find_kinds(&search);
    if (ok)
        find_mixtures(&search);
    VEC_EACH (setting, &fit->statements.list)
        if (has_gone_off(setting))
            FEW_ADD(&search.keys_gone_off, setting->name);
    for (size_t i = 0; ok && i < outline->places.count; i++)
        ok = check_place(&search, i);
    for (size_t i = 0; ok && i < outline->places.count; i++)
        ok = check_new_bias(&search, i);
    ok = ok && check_new_layers(&search) &&
         (!fit->is_strict || (check_prefixes(fit) && check_new_towers(fit)));
    free(search.family_of);
    free(search.families);
    free(search.kinds);
    free(search.mixtures);
    free(search.old_kinds.items);
    return ok;
}
