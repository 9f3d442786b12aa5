/* Shapes that no config could give, whatever it says. */
#include "review/config/extents.h"

/* Axes that were one width have one key: those of a layer's weight and bias, in every layer. */
static void add_twin_key(struct buf *key, const struct extent *extent, bool layers_may_differ)
{
    const char *plain = extent->plain;
    const char *end = strrchr(plain, '.'), *layer = plain;
    if (!end || (!str_eq(end, ".weight") && !str_eq(end, ".bias")))
        end = plain + strlen(plain);
    for (const char *at = plain; at < end; at++)
        layer = *at == '.' ? at + 1 : layer;
    const char *word = axis_twin_word(layer, (size_t)(end - layer), extent->axis);
    for (const char *at = plain; at < (word ? layer : end); at++)
        if (layers_may_differ || !is_digit(*at) || at + strspn(at, "0123456789") == end)
            buf_char(key, *at);
    buf_printf(key, "%s %zu %" PRIu64, word ? word : "", word ? 0 : extent->axis,
               extent->shift.before);
}

static bool blame_twins(struct fit *fit, const struct extent *a, const struct extent *b)
{
    const char *one = extent_describe(a, &fit->outline.arena);
    const char *other = extent_describe(b, &fit->outline.arena);
    return one && other &&
           fit_warn(fit, "it gives both one size, but %s and %s; make them agree", one, other);
}

static bool check_twins(struct fit *fit)
{
    AUTO_MAP struct map by_key = {0};
    AUTO_VEC VEC(struct extent) firsts = {0};
    bool layers_may_differ = false; /* the config has a width for each, and one has changed */
    VEC_EACH (setting, &fit->statements.list)
        layers_may_differ |=
            setting->is_entry && key_gives_size(setting->role) && statement_has_changed(setting);
    EXTENT_EACH (extent, fit) {
        AUTO_BUF struct buf key = {0};
        if (extent->is_stack)
            continue;
        add_twin_key(&key, extent, layers_may_differ);
        if (!buf_ok(&key))
            return false;
        uint32_t twin = map_get(&by_key, key.data);
        if (twin >= firsts.count) {
            const char *kept = arena_strdup(&fit->outline.arena, key.data);
            if (!kept || !map_add(&by_key, kept, firsts.count, NULL) || !VEC_PUSH(&firsts, *extent))
                return false;
        } else if (firsts.items[twin].shift.after != extent->shift.after) {
            return blame_twins(fit, &firsts.items[twin], extent);
        }
    }
    return true;
}

static bool check_ranks(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        const struct spec *before = place->spec[BEFORE], *after = place->spec[AFTER];
        if (before && after && before->rank != after->rank && place->is_stored[AFTER])
            return fit_warn_at(fit, place->name,
                               "it is now %s where a loader expects %s; give it that shape",
                               spec_label(after).text, spec_label(before).text);
    }
    return true;
}

bool fit_shapes(struct fit *fit)
{
    return !fit->is_strict || ((fit_has_warned(fit) || check_twins(fit)) && check_ranks(fit));
}
