/* What goes by a layer's number without the config listing it, and so stays when layers move. */
#include "arch/architectures.h"
#include "review/config/fit.h"

static uint64_t find_period(const struct fit *fit, const struct stack *stack)
{
    uint64_t period = architecture_named(fit->model_type)->period;
    VEC_EACH (setting, &fit->statements.list) {
        if (!scopes_overlap(setting->scope, stack->scope))
            continue;
        if (str_eq(setting->name, LAYER_TYPES_KEY) && stated_starts(setting->after, '['))
            return 0;
        if (setting->role == KEY_PERIOD)
            period = statement_has_changed(setting) || !setting->after.is_number
                         ? 0
                         : setting->after.number;
    }
    return period;
}

/* The last layer of each period attends to all tokens, and the others to a window. */
static bool check_period(struct fit *fit, const struct stack *stack)
{
    uint64_t period = stack->scope.tower == TOWER_VISION ? 0 : find_period(fit, stack);
    for (uint64_t i = 0; period && i < stack->numbers[AFTER].count; i++) {
        const struct member *origin = outline_origin(&fit->outline, stack, i);
        if (!origin)
            continue;
        if (((i + 1) % period == 0) != ((origin->number + 1) % period == 0))
            return fit_warn(fit,
                            "one layer in %" PRIu64 " has full attention, so %s%" PRIu64
                            " would not get the kind that it had as layer %" PRIu64
                            "; add layer_types, with each layer's own kind",
                            period, stack->name, i, origin->number);
    }
    return true;
}

static bool check_alignment(struct fit *fit, const struct stack *stack)
{
    CLEANUP(statements_free) struct statements settings = {0};
    uint64_t layers = stack->numbers[AFTER].count;
    if (stack->scope.side != SIDE_DECODER || layers >= stack->numbers[BEFORE].count || *fit->prefix)
        return true;
    if (!companion_text(fit->review, GENERATION_CONFIG_FILE, AFTER, &settings.after))
        return false;
    buf_str(&settings.before, "{}");
    if (!settings.after.data)
        return true;
    if (!statements_read(&settings))
        return last_error()->code == EINVAL;
    VEC_EACH (pair, &settings.list) {
        if (!pair->is_entry || !str_eq(pair->name, ALIGNMENT_KEY) ||
            !stated_starts(pair->after, '['))
            continue;
        uint64_t layer = strtoull(pair->after.text.at + 1, NULL, 10);
        if (layer >= layers)
            return fit_warn_at(fit, COMPANIONS_FOLDER "/" GENERATION_CONFIG_FILE,
                               "alignment_heads names layer %" PRIu64 ", but %s* has %" PRIu64
                               " layer%s; name heads that are left, or remove the setting",
                               layer, stack->name, layers, plural(layers));
    }
    return true;
}

static bool changes_names_in_layers(const struct outline *outline)
{
    VEC_EACH (place, &outline->places)
        if (place->outer != NOT_FOUND && place->is_stored[BEFORE] != place->is_stored[AFTER])
            return true;
    return false;
}

static bool check_experts_places(struct fit *fit)
{
    VEC_EACH (setting, &fit->statements.list) {
        bool is_stated = setting->before.text.at && !stated_starts(setting->before, 'n') &&
                         setting->after.text.at;
        if (!is_stated || setting->is_entry || !key_places_experts(setting->name) ||
            !statement_has_changed(setting))
            continue;
        return changes_names_in_layers(&fit->outline) ||
               fit_warn(fit,
                        "%s now puts the experts into other layers, but every layer has the "
                        "tensors that it had; change one of them",
                        setting->key);
    }
    return true;
}

bool fit_positions(struct fit *fit)
{
    if (!fit->is_strict)
        return true;
    VEC_EACH (stack, &fit->outline.stacks)
        if (stack->is_counted && !(check_period(fit, stack) && check_alignment(fit, stack)))
            return false;
    return check_experts_places(fit);
}
