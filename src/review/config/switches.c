/* The settings that turn tensors on or off, such as attention_bias. */
#include "review/config/fit.h"

/* A config has a few. The limit keeps the search of all names for each quick. */
enum { SWITCHES_MAX = 32 };

enum position { UNSTATED, ON, OFF };

static enum position position_of(const struct statement *statement, struct stated stated)
{
    if (statement->role != KEY_SWITCH ||
        (!stated_starts(stated, 't') && !stated_starts(stated, 'f')))
        return UNSTATED;
    return stated_starts(stated, 't') != starts_with(statement->name, "no_") ? ON : OFF;
}

/* A tensor that the key speaks of, and that is there only at that moment, in a layer that stays. */
static const struct place *find_only_at(const struct outline *outline, const char *key,
                                        enum moment moment)
{
    enum moment other = moment == AFTER ? BEFORE : AFTER;
    VEC_EACH (place, &outline->places) {
        if (!place->is_stored[moment] || place->is_stored[other] ||
            !key_speaks_of(key, place->plain))
            continue;
        if (place->outer == NOT_FOUND || outline->members.items[place->outer].exists[other])
            return place;
    }
    return NULL;
}

static bool check_flip(struct fit *fit, const struct statement *statement, bool goes_on)
{
    if (find_only_at(&fit->outline, statement->name, goes_on ? AFTER : BEFORE))
        return true;
    return fit_warn(fit, "%s is now %.*s, but no such tensor was %s; change one of them",
                    statement->key, (int)statement->after.text.length, statement->after.text.at,
                    goes_on ? "added" : "removed");
}

static bool check_none_added(struct fit *fit, const struct statement *statement)
{
    const struct place *added = find_only_at(&fit->outline, "bias", AFTER);
    if (!added || added->outer == NOT_FOUND || !ends_with(added->plain, ".bias") ||
        (added->tensor && added->tensor->was))
        return true;
    return fit_warn(
        fit,
        "no setting such as %s turns biases on, so a loader would ignore %s; change the one for it",
        statement->key, added->name);
}

bool fit_switches(struct fit *fit)
{
    const struct statement *no_bias = NULL;
    size_t flips = 0;
    if (!fit->is_strict)
        return true;
    VEC_EACH (statement, &fit->statements.list) {
        enum position before = position_of(statement, statement->before),
                      after = position_of(statement, statement->after);
        if (after == OFF && ends_with(statement->name, "bias"))
            no_bias = statement;
        if (!after || before == after || (!before && after == OFF))
            continue;
        if (flips++ < SWITCHES_MAX && before && !check_flip(fit, statement, after == ON))
            return false;
    }
    return flips || !no_bias || check_none_added(fit, no_bias);
}
