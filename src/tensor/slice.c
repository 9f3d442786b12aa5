#include "tensor/slice.h"

#include "tensor/selector.h"

/* These bound the time and the memory that a selector can ask for. */
enum { RANK_MAX = 64, RUNS_MAX = 1 << 15, EFFORT_MAX = 1 << 20 };

/* An axis of the part so far. */
struct shown_axis {
    struct axis_choice choice;
    size_t origin; /* the tensor's axis, or NEW_AXIS */
};
#define NEW_AXIS SIZE_MAX

struct shown_axes {
    struct shown_axis items[RANK_MAX];
    size_t count;
};

struct selecting {
    struct axis_choice *axes; /* the tensor's; each is filled in when it leaves `shown` */
    struct shown_axes shown;
    VEC(struct term) terms;     /* of the stage at hand */
    VEC(struct index_run) runs; /* of the axis at hand */
    uint64_t effort;
    struct arena *arena;
};

static bool spend(struct selecting *selecting, uint64_t effort)
{
    selecting->effort += effort;
    if (selecting->effort <= EFFORT_MAX && selecting->runs.count <= RUNS_MAX)
        return true;
    return FAIL(EINVAL, "the selector has too many ranges; take the part in several steps");
}

static bool choose_all(struct axis_choice *choice, uint64_t length, struct arena *arena)
{
    struct index_run all = {0, length, 1};
    *choice = (struct axis_choice){arena_copy(arena, &all, sizeof all), length > 0, length};
    return choice->runs;
}

static uint64_t magnitude(int64_t number)
{
    return (uint64_t)(number < 0 ? -number : number);
}

/* A bound of a range as Python takes it: from the end if it is negative, and never out of range. */
static int64_t clamp_bound(int64_t bound, int64_t length, bool backwards)
{
    int64_t lowest = backwards ? -1 : 0, highest = length + lowest;
    bound += bound < 0 ? length : 0;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

/* The positions that a term names on an axis of `length`. Here the count may be 0. */
static bool find_positions(struct index_run *run, const struct term *term, uint64_t length,
                           size_t axis)
{
    if (length > INT64_MAX)
        return FAIL(EINVAL, "axis %zu is too long to take a part of", axis);
    int64_t size = (int64_t)length;
    if (term->type == TERM_INDEX) {
        if (term->start < -size || term->start >= size)
            return FAIL(EINVAL,
                        "the index %" PRId64 " is out of range for axis %zu, of size %" PRIu64,
                        term->start, axis, length);
        *run = (struct index_run){(uint64_t)clamp_bound(term->start, size, false), 1, 1};
        return true;
    }
    bool backwards = term->step < 0;
    int64_t start = backwards ? size - 1 : 0, stop = backwards ? -1 : size;
    start = term->has_start ? clamp_bound(term->start, size, backwards) : start;
    stop = term->has_stop ? clamp_bound(term->stop, size, backwards) : stop;
    int64_t distance = backwards ? start - stop : stop - start;
    uint64_t count = distance > 0 ? div_round_up((uint64_t)distance, magnitude(term->step)) : 0;
    *run = (struct index_run){(uint64_t)start, count, term->step};
    return true;
}

static bool add_run(struct selecting *selecting, struct index_run run)
{
    size_t count = selecting->runs.count;
    struct index_run *last = count ? &selecting->runs.items[count - 1] : NULL;
    if (!last || last->step != 1 || run.step != 1 || last->first + last->count != run.first)
        return VEC_PUSH(&selecting->runs, run);
    last->count += run.count;
    return true;
}

/* Adds the indices that `from` has at the positions `wanted`. */
static bool add_indices(struct selecting *selecting, const struct axis_choice *from,
                        struct index_run wanted)
{
    bool backwards = wanted.step < 0;
    /* Positions count from the end that the walk starts at. */
    uint64_t next = backwards ? from->count - 1 - wanted.first : wanted.first;
    uint64_t stride = magnitude(wanted.step), passed = 0;
    for (size_t i = 0; wanted.count; i++) {
        assert(i < from->run_count);
        const struct index_run *run = &from->runs[backwards ? from->run_count - 1 - i : i];
        uint64_t inside = next - passed;
        passed += run->count;
        if (inside >= run->count)
            continue;
        uint64_t count = min_u64(wanted.count, div_round_up(run->count - inside, stride));
        uint64_t first = run_index(run, backwards ? run->count - 1 - inside : inside);
        int64_t step = count > 1 ? run->step * wanted.step : 1;
        if (!add_run(selecting, (struct index_run){first, count, step}))
            return false;
        wanted.count -= count;
        next += count * stride;
    }
    return spend(selecting, from->run_count);
}

/* Applies the terms from `*term` on that are joined by +, and moves past them. */
static bool narrow(struct selecting *selecting, struct shown_axis *axis, size_t position,
                   const struct term **term)
{
    uint64_t count = 0;
    selecting->runs.count = 0;
    do {
        struct index_run wanted;
        if ((*term)->type != TERM_INDEX && (*term)->type != TERM_RANGE)
            return FAIL(EINVAL, "+ joins only indices and ranges");
        if (!find_positions(&wanted, *term, axis->choice.count, position))
            return false;
        if (!add_u64(count, wanted.count, &count) || count > INT64_MAX)
            return FAIL(EINVAL, "the part is too large");
        if (!add_indices(selecting, &axis->choice, wanted))
            return false;
    } while ((*term)++->joint == JOINT_SAME_AXIS);
    if (axis->origin == NEW_AXIS && count > 1)
        return FAIL(EINVAL, "an axis that None has added cannot be repeated");

    size_t run_count = selecting->runs.count;
    const struct index_run *runs = NULL;
    if (run_count) {
        runs = arena_copy(selecting->arena, selecting->runs.items, run_count * sizeof *runs);
        if (!runs)
            return false;
    }
    axis->choice = (struct axis_choice){runs, run_count, count};
    return spend(selecting, run_count);
}

static bool show(struct shown_axes *shown, struct shown_axis axis)
{
    if (shown->count == RANK_MAX)
        return FAIL(EINVAL, "a part has at most %d axes", RANK_MAX);
    shown->items[shown->count++] = axis;
    return true;
}

static bool show_unchanged(struct shown_axes *shown, const struct shown_axes *before, size_t *next,
                           size_t end)
{
    while (*next < end)
        if (!show(shown, before->items[(*next)++]))
            return false;
    return true;
}

static void settle(struct selecting *selecting, const struct shown_axis *axis)
{
    if (axis->origin != NEW_AXIS)
        selecting->axes[axis->origin] = axis->choice;
}

/* Checks the stage, and counts the axes that none of its terms is for. */
static bool count_unnamed(const struct selecting *selecting, size_t *unnamed)
{
    size_t named = 0, ellipses = 0, rank = selecting->shown.count;
    VEC_EACH (term, &selecting->terms) {
        bool names_axis = term->type == TERM_INDEX || term->type == TERM_RANGE;
        if (term->type == TERM_TRANSPOSE)
            return FAIL(EINVAL, "T stands alone between @ signs, as in @:,0:8@T");
        if (!names_axis && term->joint == JOINT_SAME_AXIS)
            return FAIL(EINVAL, "+ joins only indices and ranges");
        named += names_axis && term->joint != JOINT_SAME_AXIS;
        ellipses += term->type == TERM_ELLIPSIS;
    }
    if (ellipses > 1)
        return FAIL(EINVAL, "\"...\" can stand only once between two @ signs");
    if (named > rank)
        return FAIL(EINVAL, "the selector indexes %zu %s, but there %s only %zu", named,
                    named == 1 ? "axis" : "axes", rank == 1 ? "is" : "are", rank);
    *unnamed = rank - named;
    return true;
}

static bool index_axis(struct selecting *selecting, struct shown_axis axis, size_t position,
                       const struct term **term)
{
    bool drops = (*term)->type == TERM_INDEX && (*term)->joint != JOINT_SAME_AXIS;
    if (!narrow(selecting, &axis, position, term))
        return false;
    if (!drops)
        return show(&selecting->shown, axis);
    settle(selecting, &axis);
    return true;
}

static bool apply_indices(struct selecting *selecting)
{
    static const struct index_run only = {0, 1, 1};
    struct shown_axes before = selecting->shown, *shown = &selecting->shown;
    size_t unnamed, next = 0;
    if (!count_unnamed(selecting, &unnamed))
        return false;
    shown->count = 0;
    const struct term *term = selecting->terms.items, *end = term + selecting->terms.count;
    for (bool ok = true; term < end;) {
        if (term->type == TERM_ELLIPSIS) {
            ok = show_unchanged(shown, &before, &next, next + unnamed);
            term++;
        } else if (term->type == TERM_NEW_AXIS) {
            ok = show(shown, (struct shown_axis){{&only, 1, 1}, NEW_AXIS});
            term++;
        } else if (next < before.count) {
            ok = index_axis(selecting, before.items[next], next, &term);
            next++;
        } else {
            return FAIL(EINVAL, "+ joins only indices and ranges");
        }
        if (!ok)
            return false;
    }
    return show_unchanged(shown, &before, &next, before.count);
}

static bool swap_last_axes(struct shown_axes *shown)
{
    if (shown->count < 2)
        return FAIL(EINVAL, "T swaps two axes, but there %s", shown->count ? "is one" : "are none");
    struct shown_axis *last = &shown->items[shown->count - 1], kept = *last;
    last[0] = last[-1];
    last[-1] = kept;
    return true;
}

static bool apply_selector(struct selecting *selecting, const char *text)
{
    struct term term;
    do {
        selecting->terms.count = 0;
        do {
            if (!selector_next_term(&text, &term) || !VEC_PUSH(&selecting->terms, term))
                return false;
        } while (term.joint == JOINT_SAME_AXIS || term.joint == JOINT_NEXT_AXIS);
        bool transposes = term.type == TERM_TRANSPOSE && selecting->terms.count == 1;
        if (!spend(selecting, selecting->terms.count))
            return false;
        if (!(transposes ? swap_last_axes(&selecting->shown) : apply_indices(selecting)))
            return false;
    } while (term.joint == JOINT_NEXT_STAGE);
    return true;
}

/* T only ever swaps the last two, so no other axes of the tensor can be out of order. */
static void find_transposition(struct slice *slice, const struct shown_axes *shown)
{
    const struct shown_axis *previous = NULL;
    for (const struct shown_axis *axis = shown->items; axis < shown->items + shown->count; axis++) {
        if (axis->origin == NEW_AXIS)
            continue;
        if (previous && previous->origin > axis->origin && previous->choice.count > 1 &&
            axis->choice.count > 1) {
            assert(!slice->rows);
            slice->rows = axis->choice.count;
            slice->columns = previous->choice.count;
        }
        previous = axis;
    }
}

static bool describe_part(struct slice *slice, struct selecting *selecting)
{
    const struct shown_axes *shown = &selecting->shown;
    uint64_t shape[RANK_MAX], count = 1, bits;
    for (size_t i = 0; i < shown->count; i++) {
        settle(selecting, &shown->items[i]);
        shape[i] = shown->items[i].choice.count;
        if (!mul_u64(count, shape[i], &count))
            return FAIL(EINVAL, "the part is too large");
    }
    if (!mul_u64(count, slice->whole->dtype->bits, &bits))
        return FAIL(EINVAL, "the part is too large");
    find_transposition(slice, shown);
    slice->part = (struct spec){.dtype = slice->whole->dtype, .rank = shown->count};
    slice->part.shape = arena_copy(selecting->arena, shape, shown->count * sizeof *shape);
    return slice->part.shape;
}

bool slice_make(struct slice *slice, const struct spec *whole, const char *selector,
                struct arena *arena)
{
    struct selecting selecting = {.arena = arena};
    if (!(selecting.axes = arena_alloc(arena, (whole->rank + 1) * sizeof *selecting.axes)))
        return false;
    *slice = (struct slice){whole, selecting.axes, .part = *whole};
    for (size_t i = 0; i < whole->rank; i++)
        if (!choose_all(&selecting.axes[i], whole->shape[i], arena))
            return false;
    if (!selector)
        return true;
    if (whole->dtype->kind == KIND_OPAQUE)
        return FAIL(ENOTSUP, "stfs does not know the dtype %.40s, so it cannot take a part",
                    whole->dtype->name);
    for (size_t i = 0; i < whole->rank; i++)
        if (!show(&selecting.shown, (struct shown_axis){selecting.axes[i], i}))
            return false;
    bool ok = apply_selector(&selecting, selector) && describe_part(slice, &selecting);
    free(selecting.terms.items);
    free(selecting.runs.items);
    return ok;
}

struct walk {
    const struct slice *slice;
    size_t depth;   /* the axes from here on are taken whole, */
    uint64_t inner; /* and have this many elements */
    stretch_visitor *visit;
    void *context;
};

/* `outer` is the flat index that the axes before this one make. */
static bool walk_axis(const struct walk *walk, size_t axis, uint64_t outer)
{
    if (axis == walk->depth)
        return walk->visit(walk->context, outer * walk->inner, walk->inner);
    const struct axis_choice *choice = &walk->slice->axes[axis];
    uint64_t base = outer * walk->slice->whole->shape[axis];
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count;
         run++) {
        if (axis + 1 == walk->depth && run->step == 1) {
            if (!walk->visit(walk->context, (base + run->first) * walk->inner,
                             run->count * walk->inner))
                return false;
            continue;
        }
        for (uint64_t i = 0; i < run->count; i++)
            if (!walk_axis(walk, axis + 1, base + run_index(run, i)))
                return false;
    }
    return true;
}

bool slice_takes_axis_whole(const struct slice *slice, size_t axis)
{
    const struct axis_choice *choice = &slice->axes[axis];
    return choice->count == slice->whole->shape[axis] && choice->run_count == 1 &&
           choice->runs[0].step == 1;
}

bool slice_walk(const struct slice *slice, stretch_visitor *visit, void *context)
{
    struct walk walk = {slice, slice->whole->rank, 1, visit, context};
    if (!spec_count(&slice->part))
        return true;
    while (walk.depth && slice_takes_axis_whole(slice, walk.depth - 1))
        walk.inner *= slice->whole->shape[--walk.depth];
    return walk_axis(&walk, 0, 0);
}
