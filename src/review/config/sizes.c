/* The widths and counts that a config states, held against the axes and stacks that had them. */
#include "review/config/extents.h"

enum { WARNINGS_MAX = 3 };

struct size {
    const struct statement *statement;
    struct shift shift; /* a side that the config lacks is 0 */
    bool is_blamed;
    bool is_used;     /* some extent of the source seems to come from it */
    bool is_followed; /* some extent has changed with it */
};

struct sizing {
    struct fit *fit;
    FEW(struct size, 256) sizes;
    FEW(struct size *, 8) changed;
    size_t warnings;
};

static enum key_role role_of(const struct size *size)
{
    return size->statement->role;
}

static bool has_changed(struct shift shift)
{
    return shift.before != shift.after;
}

static bool counts_parts(enum key_role role)
{
    return role == KEY_LAYERS || role == KEY_COUNT || role == KEY_PLACEMENT;
}

static bool could_concern(const struct size *size, const struct extent *extent)
{
    enum key_role role = role_of(size);
    if (!scopes_overlap(size->statement->scope, extent->scope))
        return false;
    if (role == KEY_EXPERTS)
        return name_is(extent->own, HAS_EXPERTS);
    if (role == KEY_POSITIONS || role == KEY_GRID)
        return !extent->is_stack && name_is(extent->own, HAS_POSITIONS);
    if (role == KEY_LAYERS && !extent->is_stack)
        return name_is(extent->own, extent->axis ? HAS_LAYER_COLUMNS : HAS_LAYER_ROWS);
    return extent->is_stack == counts_parts(role);
}

/* Whether the two names leave no doubt that the extent comes from the size. */
static bool is_surely_from(const struct size *size, const struct extent *extent)
{
    uint64_t own = size->shift.before, its = extent->shift.before;
    switch (role_of(size)) {
    case KEY_TOKENS:
        /* Marian's decoder_vocab_size says nothing of the table that both halves share. */
        if (size->statement->scope.side && !extent->scope.side)
            return false;
        return its == own && (!extent->axis || ends_with(extent->own, "bias")) &&
               name_is(extent->own, HAS_TOKENS);
    case KEY_POSITIONS:
        /* RoBERTa, BART and OPT keep two more rows. */
        return !extent->axis && own && (its == own || its == own + 2);
    case KEY_INNER:
        return its == 2 * own && !extent->axis && name_is(extent->own, IS_GATE_AND_UP);
    case KEY_EXPERTS:
        return its == own &&
               (extent->is_stack || (!extent->axis && !name_is(extent->own, IN_ONE_EXPERT)));
    default:
        return false;
    }
}

/* Whether the names tell that an extent which equals the size has another cause. */
static bool is_chance(const struct size *size, const struct extent *extent)
{
    if (extent->is_stack)
        return size->statement->is_entry && !has_changed(extent->shift);
    if (role_of(size) == KEY_TOKENS)
        return extent->axis || find_number(extent->own);
    if (role_of(size) == KEY_EXPERTS)
        return name_is(extent->own, IN_ONE_EXPERT);
    return key_counts_heads(role_of(size)) && !name_is(extent->own, IN_ATTENTION);
}

/* The sizes that an extent most likely comes from. */
struct sources {
    struct size *first; /* of them, or NULL */
    bool are_sure, one_stays, one_fits;
};

static struct sources find_sources(struct sizing *sizing, const struct extent *extent)
{
    struct sources found = {0};
    VEC_EACH (size, &sizing->sizes) {
        uint64_t own = size->shift.before, its = extent->shift.before;
        if (!own || (its != own && its != own + 2 && its != 2 * own) ||
            !could_concern(size, extent))
            continue;
        bool is_sure = is_surely_from(size, extent);
        if (is_sure && !found.are_sure)
            found = (struct sources){.are_sure = true};
        if (!is_sure && (found.are_sure || its != own || is_chance(size, extent)))
            continue;
        found.first = found.first ? found.first : size;
        found.one_stays |= !has_changed(size->shift) || !size->shift.after;
        uint64_t wanted = role_of(size) == KEY_INNER ? size->shift.after * (its / own)
                                                     : size->shift.after + its - own;
        found.one_fits |= !size->shift.after || wanted == extent->shift.after;
    }
    return found;
}

/* Heads times their width, or twice an inner width, often equal another size by chance. */
static bool is_product_of_steady_sizes(const struct sizing *sizing, const struct extent *extent)
{
    uint64_t its = extent->shift.before;
    VEC_EACH (size, &sizing->sizes) {
        uint64_t own = size->shift.before;
        if (!own || has_changed(size->shift) || its % own || !could_concern(size, extent))
            continue;
        if (role_of(size) == KEY_INNER && its / own == 2 && name_is(extent->own, IN_FEED_FORWARD))
            return true;
        if (role_of(size) != KEY_HEAD_WIDTH || !name_is(extent->own, IN_ATTENTION))
            continue;
        VEC_EACH (heads, &sizing->sizes)
            if (key_counts_heads(role_of(heads)) && !has_changed(heads->shift) &&
                heads->shift.before == its / own)
                return true;
    }
    return false;
}

/* Marks every changed size that accounts for the change of the extent, alone or with another. */
static bool follows_sizes(struct sizing *sizing, const struct extent *extent)
{
    bool follows = false;
    VEC_EACH (size, &sizing->sizes) {
        if (!has_changed(size->shift) || !could_concern(size, extent))
            continue;
        if (role_of(size) == KEY_GRID || shift_follows(extent->shift, size->shift))
            follows = size->is_followed = true;
    }
    if (follows)
        return true;
    VEC_EACH (one, &sizing->changed) {
        VEC_EACH (other, &sizing->changed) {
            if (!shift_follows_both(extent->shift, (*one)->shift, (*other)->shift))
                continue;
            if (could_concern(*one, extent) && could_concern(*other, extent))
                follows = (*one)->is_followed = (*other)->is_followed = true;
        }
    }
    return follows;
}

/* The edits may mend a model whose config had a size that no tensor had. */
static bool has_stated_size(const struct sizing *sizing, const struct extent *extent)
{
    VEC_EACH (size, &sizing->sizes)
        if (!size->is_used && size->shift.after == extent->shift.after &&
            could_concern(size, extent))
            return true;
    return false;
}

/* An embedding that did not have the config's vocabulary is not the edits' fault. */
static bool never_fitted(const struct sizing *sizing, const struct extent *extent)
{
    if (extent->axis || !name_is(extent->own, HAS_TOKENS))
        return false;
    VEC_EACH (size, &sizing->sizes)
        if (role_of(size) == KEY_TOKENS && size->shift.before && could_concern(size, extent))
            return true;
    return false;
}

static bool blame_size(struct sizing *sizing, struct size *size, const struct extent *extent)
{
    struct fit *fit = sizing->fit;
    if (size->is_blamed)
        return true;
    size->is_blamed = true;
    const char *fact = extent_describe(extent, &fit->outline.arena);
    bool is_length = !is_digit(*size->statement->after.text.at);
    return fact &&
           fit_warn(fit, "%s %s %" PRIu64 "%s, but %s; change one of them", size->statement->key,
                    is_length ? "has" : "is", size->shift.after, is_length ? " entries" : "", fact);
}

static bool blame_extent(struct sizing *sizing, const struct extent *extent)
{
    struct fit *fit = sizing->fit;
    if (sizing->warnings++ >= WARNINGS_MAX)
        return true;
    const char *fact = extent_describe(extent, &fit->outline.arena);
    return fact &&
           fit_warn(fit,
                    "%s where it had %" PRIu64
                    ", and no setting has changed to match; change the one that gives that size",
                    fact, extent->shift.before);
}

static void find_uses(struct sizing *sizing, const struct extent *extent)
{
    VEC_EACH (size, &sizing->sizes) {
        uint64_t own = size->shift.before, its = extent->shift.before;
        if (size->is_used || !own)
            continue;
        bool is_multiple = extent->is_stack ? its == own : its % own == 0;
        size->is_used = (is_multiple || role_of(size) == KEY_GRID) && could_concern(size, extent);
    }
}

static bool check_extent(struct sizing *sizing, const struct extent *extent)
{
    bool is_changed = has_changed(extent->shift);
    if (!is_changed && !sizing->changed.count)
        return true;
    if (extent->is_counted) {
        /* Such a stack can still account for the change of a list's length. */
        if (is_changed)
            follows_sizes(sizing, extent);
        return true;
    }
    struct sources sources = find_sources(sizing, extent);
    if (!is_changed) {
        if (!sources.first || sources.one_stays ||
            (!sources.are_sure && is_product_of_steady_sizes(sizing, extent)))
            return true;
        return blame_size(sizing, sources.first, extent);
    }
    bool follows = follows_sizes(sizing, extent);
    if (sources.one_fits || (follows && !sources.are_sure))
        return true;
    if (sources.first)
        return blame_size(sizing, sources.first, extent);
    if (!sizing->fit->is_strict || has_stated_size(sizing, extent) || never_fitted(sizing, extent))
        return true;
    return blame_extent(sizing, extent);
}

static bool check_followed(struct sizing *sizing)
{
    VEC_EACH (size, &sizing->sizes) {
        bool is_idle =
            size->is_used && size->shift.after && has_changed(size->shift) && !size->is_followed;
        bool went_with_layer = size->statement->is_entry && sizing->fit->outline.has_moved_members;
        if (!is_idle || went_with_layer || size->is_blamed || role_of(size) == KEY_LAYERS ||
            role_of(size) == KEY_PLACEMENT)
            continue;
        if (!fit_warn(sizing->fit,
                      "%s went from %" PRIu64 " to %" PRIu64
                      ", but no tensor has changed to match; change one of them",
                      size->statement->key, size->shift.before, size->shift.after))
            return false;
    }
    return true;
}

static struct shift shift_of(const struct statement *statement)
{
    /* A list of the kinds of blocks counts them. */
    if (statement->role == KEY_PLACEMENT) {
        bool is_list =
            stated_starts(statement->before, '[') && stated_starts(statement->after, '[');
        return is_list && strstr(statement->name, "block")
                   ? (struct shift){statement->before.number, statement->after.number}
                   : (struct shift){0};
    }
    if (!key_gives_size(statement->role))
        return (struct shift){0};
    return (struct shift){statement->before.is_number ? statement->before.number : 0,
                          statement->after.is_number ? statement->after.number : 0};
}

bool fit_sizes(struct fit *fit)
{
    struct sizing sizing = {fit};
    if (!fit->statements.list.count)
        return true;
    VEC_EACH (statement, &fit->statements.list) {
        struct size size = {statement, shift_of(statement)};
        if (size.shift.before || size.shift.after)
            FEW_ADD(&sizing.sizes, size);
    }
    VEC_EACH (size, &sizing.sizes)
        if (has_changed(size->shift))
            FEW_ADD(&sizing.changed, size);
    EXTENT_EACH (extent, fit)
        find_uses(&sizing, extent);
    EXTENT_EACH (extent, fit)
        if (!check_extent(&sizing, extent))
            return false;
    return !fit->is_strict || fit_has_warned(fit) || check_followed(&sizing);
}
