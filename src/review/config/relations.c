/* What settings must keep to among themselves, whatever the tensors are. */
#include "review/config/extents.h"

/* A config has a few towers. The limit keeps the search for each one's settings quick. */
enum { TOWERS_MAX = 16 };

/* The first setting with that role in the same object, if the edited config has one. */
static const struct statement *find_beside(const struct fit *fit, const struct statement *one,
                                           enum key_role role)
{
    VEC_EACH (other, &fit->statements.list)
        if (other->role == role && other->after.is_number && !other->is_entry &&
            statements_are_siblings(one, other) && scopes_overlap(one->scope, other->scope))
            return other;
    return NULL;
}

static bool check_chosen_experts(struct fit *fit, const struct statement *chosen)
{
    const struct statement *experts = find_beside(fit, chosen, KEY_EXPERTS);
    if (!experts || chosen->after.number <= experts->after.number ||
        chosen->before.number > experts->before.number)
        return true;
    return fit_warn(fit, "%s is %" PRIu64 ", which is more than %s; lower it", chosen->key,
                    chosen->after.number, experts->key);
}

static bool divides(struct stated part, struct stated whole)
{
    return !part.is_number || !whole.is_number || whole.number % part.number == 0;
}

static bool check_divides(struct fit *fit, const struct statement *part,
                          const struct statement *whole)
{
    if (!part || !whole || divides(part->after, whole->after) ||
        !divides(part->before, whole->before))
        return true;
    return fit_warn(fit, "%s is %" PRIu64 ", which is no multiple of %s; change one of them",
                    whole->key, whole->after.number, part->key);
}

static bool is_in_attention(const struct extent *extent, const struct statement *heads)
{
    return !extent->is_stack && scopes_overlap(extent->scope, heads->scope) &&
           name_is(extent->own, IN_ATTENTION);
}

/* Without a width of their own, the heads share the model's among them. */
static bool check_shared_width(struct fit *fit, const struct statement *heads)
{
    const struct statement *hidden = find_beside(fit, heads, KEY_HIDDEN);
    const char *narrowed = NULL;
    if (!check_divides(fit, heads, hidden))
        return false;
    if (!hidden || statement_has_changed(hidden) || !statement_has_changed(heads))
        return true;
    EXTENT_EACH (extent, fit)
        if (extent->shift.before == hidden->after.number &&
            extent->shift.after != hidden->after.number && is_in_attention(extent, heads))
            narrowed = extent->name;
    return !narrowed ||
           fit_warn(fit,
                    "a loader makes all heads together as wide as %s, but %s is not; add head_dim "
                    "if this architecture has that setting",
                    hidden->key, narrowed);
}

static bool check_new_width(struct fit *fit, const struct statement *heads,
                            const struct statement *width)
{
    uint64_t total;
    if (!mul_u64(heads->after.number, width->after.number, &total))
        total = UINT64_MAX;
    EXTENT_EACH (extent, fit)
        if (extent->shift.after == total && is_in_attention(extent, heads))
            return true;
    return fit_warn(
        fit, "%s times %s is %" PRIu64 ", which no tensor of the attention has; change one of them",
        width->key, heads->key, total);
}

static bool had_role(const struct fit *fit, const struct statement *one)
{
    VEC_EACH (other, &fit->statements.list)
        if (other->role == one->role && other->before.is_number &&
            statements_are_siblings(one, other))
            return true;
    return false;
}

static bool check_heads(struct fit *fit, const struct statement *heads)
{
    const struct statement *width = find_beside(fit, heads, KEY_HEAD_WIDTH);
    if (!check_divides(fit, find_beside(fit, heads, KEY_SHARED_HEADS), heads))
        return false;
    if (!width)
        return check_shared_width(fit, heads);
    return had_role(fit, width) || check_new_width(fit, heads, width);
}

/* The source left this size to the loader's default, so no axis is known to take it. */
static bool check_new_inner_width(struct fit *fit, const struct statement *inner)
{
    if (had_role(fit, inner))
        return true;
    EXTENT_EACH (extent, fit)
        if (!extent->is_stack && extent->shift.after == inner->after.number)
            return true;
    return fit_warn(fit, "%s is %" PRIu64 ", which no tensor has; change one of them", inner->key,
                    inner->after.number);
}

bool fit_relations(struct fit *fit)
{
    static bool (*const checks[KEY_ROLES])(struct fit *, const struct statement *) = {
        [KEY_CHOSEN_EXPERTS] = check_chosen_experts,
        [KEY_HEADS] = check_heads,
        [KEY_INNER] = check_new_inner_width,
    };
    size_t seen[KEY_ROLES] = {0};
    if (!fit->is_strict || !fit->outline.places.count || fit_has_warned(fit))
        return true;
    VEC_EACH (setting, &fit->statements.list) {
        if (!checks[setting->role] || !setting->after.is_number || setting->is_entry ||
            strstr(setting->key, "per_layer_config/"))
            continue;
        if (seen[setting->role]++ < TOWERS_MAX && !checks[setting->role](fit, setting))
            return false;
    }
    return true;
}
