/* The counts of layers in a config, held against the stacks that they agreed with. */
#include "review/config/fit.h"

struct measure {
    struct stack *stack;
    uint64_t before, after;
    bool has_own_count; /* a decoder's, under a key that says so */
};

struct counting {
    FEW(const struct statement *, 64) counts;
    FEW(struct measure, 256) measures;
};

static bool could_state(const struct statement *count, const struct measure *measure)
{
    struct scope own = count->scope, its = measure->stack->scope;
    if (!scopes_overlap(own, its))
        return false;
    if (count->before.is_number)
        return count->before.number == measure->before;
    if (own.side)
        return own.side == its.side;
    /* A tower may have other stacks, of any depth, so a new count only excuses. */
    return own.tower && own.tower == its.tower && count->after.number == measure->after;
}

/* Where the decoder has a count of its own, as in T5 or Whisper, the plain one is the encoder's. */
static void find_own_counts(struct counting *counting)
{
    VEC_EACH (measure, &counting->measures)
        VEC_EACH (count, &counting->counts)
            if (measure->stack->scope.side == SIDE_DECODER && (*count)->scope.side == SIDE_DECODER)
                measure->has_own_count |= could_state(*count, measure);
}

static bool agreed(const struct statement *count, const struct measure *measure)
{
    if (measure->has_own_count && count->scope.side == SIDE_NONE)
        return false;
    return could_state(count, measure);
}

static bool fits(const struct statement *count, const struct measure *measure)
{
    return agreed(count, measure) && count->after.number == measure->after;
}

static bool some_count_fits(const struct counting *counting, const struct measure *measure)
{
    VEC_EACH (count, &counting->counts)
        if (fits(*count, measure))
            return true;
    return false;
}

/* Whether the count fits a stack that is not on the side opposite to this one. */
static bool fits_beside(const struct counting *counting, const struct statement *count,
                        enum side side)
{
    VEC_EACH (measure, &counting->measures)
        if (fits(count, measure) && !sides_are_opposite(measure->stack->scope.side, side))
            return true;
    return false;
}

/* Two stacks, or two settings, may have had the same count by chance, so a fit excuses another. */
static bool has_drifted(const struct counting *counting, const struct statement *count,
                        const struct measure *measure)
{
    if (!agreed(count, measure) || count->after.number == measure->after)
        return false;
    enum side side = measure->stack->scope.side;
    bool is_accounted_for = some_count_fits(counting, measure);
    bool fits_another = fits_beside(counting, count, SIDE_NONE);
    /* One count for both halves cannot fit once they differ. */
    if (measure->after == measure->before)
        return !fits_another || (!is_accounted_for && !fits_beside(counting, count, side));
    bool is_surely_meant = statement_has_changed(count) || side != SIDE_NONE;
    return !is_accounted_for || (is_surely_meant && !fits_another);
}

static bool check_count(struct fit *fit, const struct counting *counting,
                        const struct statement *count)
{
    VEC_EACH (measure, &counting->measures) {
        if (!has_drifted(counting, count, measure))
            continue;
        bool is_shared = fits_beside(counting, count, SIDE_NONE) &&
                         !fits_beside(counting, count, measure->stack->scope.side);
        const char *remedy = is_shared ? "the decoder needs a count of its own, such as "
                                         "num_decoder_layers, or as many layers as the encoder"
                                       : "change one of them";
        return fit_warn(fit, "%s is %" PRIu64 ", but %s* has %" PRIu64 " layer%s; %s", count->key,
                        count->after.number, measure->stack->name, measure->after,
                        plural(measure->after), remedy);
    }
    return true;
}

/* Without those that predict further tokens. */
static uint64_t count_own_layers(const struct fit *fit, const struct stack *stack,
                                 enum moment moment)
{
    const struct statement *extra = statement_find(&fit->statements, EXTRA_LAYERS_KEY);
    const struct statement *own = statement_find(&fit->statements, LAYERS_KEY);
    uint64_t count = stack->numbers[moment].count;
    if (!extra || !own || stack->numbers[BEFORE].count != own->before.number + extra->before.number)
        return count;
    if (moment == BEFORE)
        return own->before.number;
    /* Loaders do without those, but must not take one of them for an ordinary layer. */
    const struct member *last = outline_origin(&fit->outline, stack, stack->numbers[AFTER].highest);
    bool has_extra = last && last->number >= own->before.number;
    return has_extra ? count - min_u64(count, extra->before.number) : count;
}

static void gather(struct counting *counting, struct fit *fit)
{
    VEC_EACH (statement, &fit->statements.list)
        if (statement->role == KEY_LAYERS && statement->after.is_number && !statement->is_entry)
            FEW_ADD(&counting->counts, statement);
    VEC_EACH (stack, &fit->outline.stacks)
        if (stack->parent == NOT_FOUND && stack->numbers[AFTER].count)
            FEW_ADD(&counting->measures,
                    (struct measure){stack, count_own_layers(fit, stack, BEFORE),
                                     count_own_layers(fit, stack, AFTER)});
}

/* A count that agreed with no stack speaks for any, as the source was at odds with it already. */
static void mark_counted(const struct counting *counting, const struct statement *count)
{
    bool has_stack = false;
    VEC_EACH (measure, &counting->measures)
        has_stack |= could_state(count, measure);
    VEC_EACH (measure, &counting->measures)
        if (has_stack ? could_state(count, measure)
                      : scopes_overlap(count->scope, measure->stack->scope))
            measure->stack->is_counted = true;
}

bool fit_layer_counts(struct fit *fit)
{
    struct counting counting = {0};
    gather(&counting, fit);
    find_own_counts(&counting);
    VEC_EACH (count, &counting.counts) {
        mark_counted(&counting, *count);
        if (!check_count(fit, &counting, *count))
            return false;
    }
    return true;
}
