/* Shapes that no config could give, whatever it says. */
#include "review/config/extents.h"

struct pairing {
    struct fit *fit;
    bool layers_may_differ; /* the config has a width for each, and one has changed */
    struct map by_key;
    VEC(struct extent) firsts;
};

/* Axes that were one width have one key: those of a layer's weight and bias, in every layer. */
static void add_twin_key(struct buf *key, const struct pairing *pairing,
                         const struct extent *extent)
{
    const char *plain = extent->plain;
    const char *end = strrchr(plain, '.'), *layer = plain;
    if (!end || (!str_eq(end, ".weight") && !str_eq(end, ".bias")))
        end = plain + strlen(plain);
    for (const char *at = plain; at < end; at++)
        layer = *at == '.' ? at + 1 : layer;
    const char *word = axis_twin_word(layer, (size_t)(end - layer), extent->axis);
    for (const char *at = plain; at < (word ? layer : end); at++)
        if (pairing->layers_may_differ || !is_digit(*at) || at + strspn(at, "0123456789") == end)
            buf_char(key, *at);
    buf_printf(key, "%s %zu %" PRIu64, word ? word : "", word ? 0 : extent->axis,
               extent->shift.before);
}

static bool check_twins(void *context, const struct extent *extent)
{
    struct pairing *pairing = context;
    struct fit *fit = pairing->fit;
    struct arena *arena = &fit->outline.arena;
    AUTO_BUF struct buf key = {0};
    if (extent->is_stack || fit_has_warned(fit))
        return true;
    add_twin_key(&key, pairing, extent);
    if (!buf_ok(&key))
        return false;
    uint32_t position = map_get(&pairing->by_key, key.data);
    if (position == NOT_FOUND) {
        const char *kept = arena_strdup(arena, key.data);
        return kept && map_add(&pairing->by_key, kept, pairing->firsts.count, NULL) &&
               VEC_PUSH(&pairing->firsts, *extent);
    }
    const struct extent *twin = &pairing->firsts.items[position];
    if (twin->shift.after == extent->shift.after)
        return true;
    const char *one = extent_describe(twin, arena), *other = extent_describe(extent, arena);
    return one && other &&
           fit_warn(fit, fit->shown_as, "it gives both one size, but %s and %s; make them agree",
                    one, other);
}

static bool check_ranks(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        const struct spec *before = place->spec[BEFORE], *after = place->spec[AFTER];
        if (before && after && before->rank != after->rank && place->is_stored[AFTER])
            return fit_warn(fit, place->name,
                            "it is now %s where a loader expects %s; give it that shape",
                            spec_label(after).text, spec_label(before).text);
    }
    return true;
}

bool fit_shapes(struct fit *fit)
{
    struct pairing pairing = {fit};
    if (!fit->is_strict)
        return true;
    VEC_EACH (statement, &fit->statements.list)
        if (statement->is_entry && key_gives_size(statement->role) &&
            statement_has_changed(statement))
            pairing.layers_may_differ = true;
    bool ok = extents_visit(fit, check_twins, &pairing) && check_ranks(fit);
    map_free(&pairing.by_key);
    free(pairing.firsts.items);
    return ok;
}
