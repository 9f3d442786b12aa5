#include "parts/layer_shapes.h"

#include "arch/names.h"
#include "base/hash.h"

/* Digests of a layer's tensors. They are 0 if it has none. */
struct outline {
    uint64_t exact; /* of their names, shapes, and dtypes where a loader would not cast them */
    uint64_t rough; /* of what they are whether or not they are quantised */
};

bool stays_in_first_layer(const struct stack_source *source, const char *name)
{
    char second[PATH_MAX];
    uint64_t layer;
    const char *rest = stack_rest(source->stack, name, &layer);
    return rest && !layer && name_is(rest, IS_OF_WHOLE_STACK) &&
           path_format(second, "%s1.%s", source->stack->name, rest) &&
           !plan_find(source->plan, second);
}

static const char *rest_that_counts(const struct stack_source *source, const char *name,
                                    uint64_t *layer)
{
    const char *rest = stack_rest(source->stack, name, layer);
    return rest && !name_is(name, IS_OPTIONAL) && !stays_in_first_layer(source, name) ? rest : NULL;
}

static uint64_t digest_of(const char *rest, const struct spec *spec)
{
    bool is_cast = spec->dtype->kind == KIND_FLOAT && spec->dtype->bits >= 16;
    /* A file of ggml's blocks gives each tensor its own type. */
    uint64_t dtype = is_cast || spec->dtype->block >= 32 ? 0 : hash_string(spec->dtype->name, 0);
    return hash_bytes(spec->shape, spec->rank * sizeof *spec->shape, hash_string(rest, dtype));
}

static struct outline *outline_layers(const struct stack_source *source)
{
    const struct plan *plan = source->plan;
    struct outline *outlines = mem_zeroed(source->stack->count, sizeof *outlines);
    bool is_quantised = false;
    for (size_t i = 0; i < plan->tensors.count; i++)
        is_quantised |= source->roles[i].role != QUANTISED_NOT;
    for (size_t i = 0; outlines && i < plan->tensors.count; i++) {
        const struct named_spec *tensor = &source->roles[i];
        uint64_t layer;
        const char *rest = rest_that_counts(source, tensor->name, &layer);
        if (!rest)
            continue;
        const char *dot = strrchr(rest, '.');
        outlines[layer].exact += digest_of(rest, tensor->spec);
        if (!is_quantised)
            outlines[layer].rough = outlines[layer].exact;
        else if (dot && tensor->role != QUANTISED_SCALE &&
                 (tensor->role == QUANTISED_WEIGHT || str_eq(dot, ".weight")))
            outlines[layer].rough += hash_bytes(rest, (size_t)(dot - rest), 0);
    }
    return outlines;
}

/* A tensor of the one layer that the other lacks, or has in another form; or NULL. */
static const struct planned *find_surplus(const struct stack_source *one, uint64_t layer,
                                          const struct stack_source *other, uint64_t its_layer)
{
    char name[PATH_MAX];
    VEC_EACH (tensor, &one->plan->tensors) {
        uint64_t own;
        const char *rest = rest_that_counts(one, tensor->name, &own);
        if (!rest || own != layer ||
            !path_format(name, "%s%" PRIu64 ".%s", other->stack->name, its_layer, rest))
            continue;
        const struct planned *twin = plan_find(other->plan, name);
        if (!twin || digest_of(rest, twin->spec) != digest_of(rest, tensor->spec))
            return tensor;
    }
    return NULL;
}

static bool name_difference(const struct stack_source *one, uint64_t layer,
                            const struct stack_source *other, uint64_t its_layer)
{
    const struct planned *tensor = find_surplus(one, layer, other, its_layer);
    tensor = tensor ? tensor : find_surplus(other, its_layer, one, layer);
    if (tensor)
        error_append("only one has \"%.200s\" as %s", tensor->name, spec_label(tensor->spec).text);
    return false;
}

static bool find_like(const struct restacking *restacking, struct pick *pick, uint64_t digest,
                      const struct outline *own)
{
    const struct stack_source *target = restacking->sources[0];
    const struct stack_source *source = restacking->sources[pick->source];
    uint64_t count = target->counts.own;
    assert(count);
    if (!digest)
        return REFUSE("%.200s%" PRIu64 " has no tensors", source->stack->name, pick->layer);
    for (uint64_t i = 0; i < count; i++) {
        pick->like = (pick->layer + i) % count;
        if (own[pick->like].exact == digest)
            return true;
    }
    return REFUSE("layer %" PRIu64 " of %s is like none of TARGET's", pick->layer,
                  source->other->path) ||
           name_difference(source, pick->layer, target, pick->layer % count);
}

static bool find_likes(struct restacking *restacking, size_t source, const struct outline *own)
{
    AUTO_FREE struct outline *its = outline_layers(restacking->sources[source]);
    VEC_EACH (pick, &restacking->picks)
        if (!its ||
            (pick->source == source && !find_like(restacking, pick, its[pick->layer].exact, own)))
            return false;
    return true;
}

/*
 * A layer that differs from most of those which the config does not tell from it, as the first of
 * ModernBERT lacks a norm. `*usual` is one of those.
 */
static bool is_odd(const struct restacking *restacking, const struct outline *own, uint64_t layer,
                   uint64_t *usual)
{
    size_t alike = 0, unlike = 0;
    for (uint64_t i = 0; own[layer].exact && i < restacking->sources[0]->counts.own; i++) {
        if (!own[i].exact || restacking->kinds[i] != restacking->kinds[layer])
            continue;
        alike += own[i].rough == own[layer].rough;
        if (own[i].rough != own[layer].rough && !unlike++)
            *usual = i;
    }
    return unlike >= alike && unlike;
}

/* An odd layer's place counts from the end of the stack that it is nearer to. */
static bool keeps_place(const struct restacking *restacking, const struct outline *own,
                        uint64_t layer, bool *is_filled)
{
    uint64_t before = restacking->sources[0]->counts.own, after = restacking->picks.count;
    uint64_t place = layer < before / 2 ? layer : layer + after - before;
    if (place >= after)
        return true;
    is_filled[place] = true;
    return own[restacking->picks.items[place].like].rough == own[layer].rough;
}

static bool refuse_odd(const struct stack_source *target, uint64_t layer, uint64_t usual)
{
    return REFUSE("%.200s%" PRIu64 " differs from layer %" PRIu64 " in a way that no setting of %s "
                  "explains, so it must keep its place at its end of the stack",
                  target->stack->name, layer, usual, target->config.file) ||
           name_difference(target, layer, target, usual);
}

static bool check_places(const struct restacking *restacking, const struct outline *own)
{
    const struct stack_source *target = restacking->sources[0];
    AUTO_FREE bool *is_filled = mem_zeroed(restacking->picks.count, sizeof *is_filled);
    uint64_t usual = 0;
    if (!is_filled)
        return false;
    for (uint64_t i = 0; i < target->counts.own; i++)
        if (is_odd(restacking, own, i, &usual) && !keeps_place(restacking, own, i, is_filled))
            return refuse_odd(target, i, usual);
    VEC_EACH (pick, &restacking->picks)
        if (!is_filled[pick - restacking->picks.items] &&
            is_odd(restacking, own, pick->like, &usual))
            return refuse_odd(target, pick->like, usual);
    return true;
}

bool layer_shapes_check(struct restacking *restacking)
{
    AUTO_FREE struct outline *own = outline_layers(restacking->sources[0]);
    for (size_t i = 0; i < restacking->source_count; i++)
        if (!own || !find_likes(restacking, i, own))
            return false;
    return !restacking->sources[0]->counts.homes.count || check_places(restacking, own);
}
