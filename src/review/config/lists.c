/* The settings that have an entry for each layer, such as layer_types, or that name layers. */
#include "review/config/fit.h"

/* A config has a few of them. The limit keeps the comparison with every stack quick. */
enum { LISTS_MAX = 64 };

static struct stated entry_at(const struct fit *fit, const struct statement *list, uint64_t index,
                              enum moment moment)
{
    return stated_at(statement_entry(&fit->statements, list, index), moment);
}

/* Whether the list starts with the numbers of that many layers. */
static bool names_every_layer(const struct fit *fit, const struct statement *list,
                              enum moment moment, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        struct stated entry = entry_at(fit, list, i, moment);
        if (!entry.text.at || strspn(entry.text.at, "0123456789") != entry.text.length ||
            entry.number != i)
            return false;
    }
    return true;
}

static bool has_moved_layers(const struct outline *outline, const struct stack *stack)
{
    for (uint64_t i = 0; i < stack->numbers[AFTER].count; i++) {
        const struct member *layer = outline_member(outline, stack, i);
        if (layer && layer->origin != NOT_FOUND && &outline->members.items[layer->origin] != layer)
            return true;
    }
    return false;
}

/* Such a model loads, but runs a layer with another one's attention. */
static bool check_order(struct fit *fit, const struct statement *list, const struct stack *stack)
{
    if (!has_moved_layers(&fit->outline, stack))
        return true;
    for (uint64_t i = 0; i < list->after.number; i++) {
        const struct member *origin = outline_origin(&fit->outline, stack, i);
        if (!origin || (origin->number == i && origin->has_other_bytes))
            continue;
        struct stated own = entry_at(fit, list, origin->number, BEFORE),
                      given = entry_at(fit, list, i, AFTER);
        if (!own.text.at || !given.text.at || stated_equal(own, given))
            continue;
        return fit_warn(fit,
                        "%s has %.*s for %s%" PRIu64 ", which was layer %" PRIu64
                        " and had %.*s; let each entry go along with its layer",
                        list->key, (int)min_u64(given.text.length, 80), given.text.at, stack->name,
                        i, origin->number, (int)min_u64(own.text.length, 80), own.text.at);
    }
    return true;
}

/* Whether a count beside the list had its length, and none that had it has it still. */
static bool has_left_its_count(const struct fit *fit, const struct statement *list)
{
    bool had_count = false;
    VEC_EACH (count, &fit->statements.list) {
        if (count->role != KEY_LAYERS || count->before.number != list->before.number ||
            !statements_are_siblings(count, list))
            continue;
        if (count->after.number == list->after.number)
            return false;
        had_count = true;
    }
    return had_count;
}

static bool could_concern(const struct statement *statement, const struct stack *stack)
{
    return stack->parent == NOT_FOUND && stack->numbers[AFTER].count &&
           scopes_overlap(stack->scope, statement->scope);
}

static bool blame_length(struct fit *fit, const struct statement *list, const struct stack *stack)
{
    uint64_t layers = stack->numbers[AFTER].count;
    return fit_warn(fit,
                    "%s has %" PRIu64 " entr%s, but %s* has %" PRIu64
                    " layer%s; give it one for each layer",
                    list->key, list->after.number, list->after.number == 1 ? "y" : "ies",
                    stack->name, layers, plural(layers));
}

static bool check_list(struct fit *fit, const struct statement *list)
{
    const struct stack *fitting = NULL, *other = NULL;
    VEC_EACH (stack, &fit->outline.stacks) {
        if (!could_concern(list, stack) || stack->numbers[BEFORE].count != list->before.number)
            continue;
        if (stack->numbers[AFTER].count != list->after.number)
            other = stack;
        else if (!fitting)
            fitting = stack;
    }
    /* Another stack may have had that many layers by chance. */
    if (!other || (fitting && !has_left_its_count(fit, list)))
        return !fitting || check_order(fit, list, fitting);
    return blame_length(fit, list, other);
}

/* A list such as moe_layers holds numbers, and is as long as the stack while it names them all. */
static bool check_still_every_layer(struct fit *fit, const struct statement *list)
{
    VEC_EACH (stack, &fit->outline.stacks) {
        uint64_t before = stack->numbers[BEFORE].count, after = stack->numbers[AFTER].count;
        if (!could_concern(list, stack) || before != list->before.number || before == after)
            continue;
        if (!names_every_layer(fit, list, AFTER, after))
            return fit_warn(fit,
                            "%s named every layer, but not all %" PRIu64
                            " that %s* has now; list them from 0 up",
                            list->key, after, stack->name);
    }
    return true;
}

static bool check_layer_number(struct fit *fit, const struct statement *setting)
{
    VEC_EACH (stack, &fit->outline.stacks) {
        uint64_t number = setting->after.number, after = stack->numbers[AFTER].count;
        if (could_concern(setting, stack) && stack->is_counted && number > after &&
            number <= stack->numbers[BEFORE].count)
            return fit_warn(
                fit, "%s is %" PRIu64 ", but %s* has %" PRIu64 " layer%s; name one that is left",
                setting->key, number, stack->name, after, plural(after));
    }
    return true;
}

static bool check_new_list(struct fit *fit, const struct statement *list)
{
    const struct stack *other = NULL;
    VEC_EACH (stack, &fit->outline.stacks) {
        if (!could_concern(list, stack) || !stack->is_counted)
            continue;
        if (stack->numbers[AFTER].count == list->after.number)
            return true;
        other = stack;
    }
    return !other || blame_length(fit, list, other);
}

typedef bool setting_check(struct fit *fit, const struct statement *setting);

static setting_check *check_for(const struct fit *fit, const struct statement *setting)
{
    if (setting->role == KEY_LAYER_NUMBER)
        return setting->after.is_number ? check_layer_number : NULL;
    if (setting->role == KEY_QUANTISATION)
        return NULL;
    if (ends_with(setting->key, LAYER_TYPES_KEY) && !stated_starts(setting->before, '['))
        return stated_starts(setting->after, '[') ? check_new_list : NULL;
    if (!stated_starts(setting->before, '[') || !stated_starts(setting->after, '[') ||
        setting->is_entry || !setting->before.number ||
        !key_lists_layers(setting->name, setting->before.number))
        return NULL;
    return names_every_layer(fit, setting, BEFORE, setting->before.number) ? check_still_every_layer
                                                                           : check_list;
}

bool fit_lists(struct fit *fit)
{
    size_t seen = 0;
    VEC_EACH (setting, &fit->statements.list) {
        setting_check *check = check_for(fit, setting);
        if (check && seen++ < LISTS_MAX && !check(fit, setting))
            return false;
    }
    return true;
}
