/* Keeping a file that is written again and again from piling up staged files and hidden bytes. */
#include "expr/copy.h"
#include "expr/overlay.h"
#include "stage/staged_state.h"

/* A pile is squashed when it is this high, or takes this many times the size of its file. */
enum { PILE_HEIGHT_MAX = 24, PILE_USAGE_MAX = 2 };

static bool is_overlay(const struct expr *expr)
{
    return expr && expr->kind == &overlay_kind;
}

/* Whether `upper` owns every byte of the range that it could ask a base for. */
static bool covers(const struct staged_file *upper, uint64_t offset, uint64_t size)
{
    uint64_t end = min_u64(offset + size, upper->limit);
    if (offset >= end)
        return true;
    uint64_t owned = end - offset;
    return staged_owns(upper, offset, &owned) && owned == end - offset;
}

static bool hides(const struct staged_file *upper, const struct staged_file *lower)
{
    for (uint64_t at = 0, part; at < lower->size; at += part) {
        part = lower->size - at;
        if (staged_owns(lower, at, &part) && !covers(upper, at, part))
            return false;
    }
    return true;
}

struct expr *overlay_without_hidden(struct expr *overlay)
{
    struct staged_file *staged = overlay->staged;
    struct expr *base = overlay_base(overlay);
    /* Blocks that were written in part hold bytes of the base, so a doubt of it must stay. */
    if (expr_is_suspect(base) && staged->rewritten_to < staged->size)
        return expr_ref(overlay);
    if (covers(staged, 0, staged->limit))
        base = NULL;
    while (is_overlay(base) && hides(staged, base->staged))
        base = overlay_base(base);
    return base == overlay_base(overlay) ? expr_ref(overlay) : overlay_of_staged(staged, base);
}

/* Copies what `staged` claims to own out of `expr`, syncs it, and puts it over `base`. */
static struct expr *fill(struct staged_file *staged, struct expr *expr, struct expr *base)
{
    struct file file;
    staged->suspect = expr_is_suspect(expr);
    staged->mtime = expr->staged ? expr->staged->mtime : staged->mtime;
    staged->synced = false;
    staged_hold(staged);
    bool ok = staged_create_file(staged) && staged_open(staged, &file);
    for (uint64_t at = 0, part; ok && at < staged->size; at += part) {
        part = staged->size - at;
        if (staged_owns(staged, at, &part))
            ok = expr_copy(expr, at, part, file, at);
    }
    /* The originals may be safe on disk, so the copy must be too before it stands for them. */
    if (ok)
        ok = staged_sync(staged);
    staged_release(staged);
    staged->sealed = true;
    return ok ? overlay_of_staged(staged, base) : NULL;
}

static bool add_staged_blocks(struct staged_file *to, const struct staged_file *from)
{
    for (uint64_t first = 0, end; first < to->blocks.count; first = end) {
        end = blocks_run_end(&from->blocks, first, to->blocks.count);
        if (blocks_has(&from->blocks, first) && !blocks_add(&to->blocks, first, end))
            return false;
    }
    return true;
}

/* Copies the staged files from `top` down to, but without, `base` into one. */
static struct expr *merge_staged_files(struct staged_store *store, struct expr *top,
                                       struct expr *base)
{
    uint64_t limit = base ? expr_size(top) : 0;
    for (const struct expr *at = top; at != base; at = overlay_base(at))
        limit = min_u64(limit, at->staged->limit);
    struct staged_file *staged = staged_new(store, ++store->last_id, expr_size(top), limit);
    if (!staged)
        return NULL;
    bool ok = true;
    for (const struct expr *at = top; ok && at != base; at = overlay_base(at))
        ok = add_staged_blocks(staged, at->staged);
    struct expr *merged = ok ? fill(staged, top, base) : NULL;
    staged_unref(staged);
    return merged;
}

struct expr *overlay_squash(struct staged_store *store, struct expr *expr)
{
    size_t height = 0;
    uint64_t usage = 0;
    struct expr *bottom = expr;
    for (; is_overlay(bottom); bottom = overlay_base(bottom)) {
        height++;
        usage += staged_usage(bottom->staged);
    }
    if (height > 1 && usage / PILE_USAGE_MAX > max_u64(expr_size(expr), MIB))
        return merge_staged_files(store, expr, bottom);
    if (height < PILE_HEIGHT_MAX)
        return expr_ref(expr);

    /* A large staged file joins only others as large, so a block is copied at most log n times. */
    struct expr *base = expr;
    usage = 0;
    for (size_t taken = 0; is_overlay(base); base = overlay_base(base), taken++) {
        uint64_t next = staged_usage(base->staged);
        if (taken >= PILE_HEIGHT_MAX / 4 && next / 2 > usage)
            break;
        usage += next;
    }
    return merge_staged_files(store, expr, base);
}

struct expr *overlay_flatten(struct staged_store *store, struct expr *expr)
{
    if (is_overlay(expr) && !overlay_base(expr))
        return expr_sync(expr) ? expr_ref(expr) : NULL;
    struct staged_file *staged = staged_new(store, ++store->last_id, expr_size(expr), 0);
    if (!staged)
        return NULL;
    struct expr *flat = fill(staged, expr, NULL);
    staged_unref(staged);
    return flat;
}

struct expr *overlay_on_pile(struct staged_store *store, struct expr *base)
{
    AUTO_EXPR struct expr *squashed = base ? overlay_squash(store, base) : NULL;
    /* Squashing takes room, and can wait for a later write unless the pile is at its limit. */
    return overlay_new(store, squashed ? squashed : base);
}

struct expr *overlay_skip_unwritten(struct expr *expr)
{
    for (; is_overlay(expr) && overlay_base(expr); expr = overlay_base(expr)) {
        uint64_t size = expr_size(overlay_base(expr)), alike = size;
        if (expr_size(expr) != size || staged_owns(expr->staged, 0, &alike) || alike != size)
            break;
    }
    return expr;
}
