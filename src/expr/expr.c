#include "expr/expr.h"

#include <math.h>

#include "base/hash.h"
#include "stage/staged_state.h"

static int compare_staged_files(const void *left, const void *right)
{
    struct staged_file *const *a = left, *const *b = right;
    return compare_u64((uintptr_t)*a, (uintptr_t)*b);
}

/* A flat list spares every question about staged files a walk through shared inputs. */
static bool gather_staged_files(struct expr *expr)
{
    size_t count = expr->staged ? 1 : 0;
    for (size_t i = 0; i < expr->input_count; i++)
        count += expr->inputs[i]->staged_count;
    if (!count)
        return true;
    struct staged_file **all = mem_zeroed(count, sizeof(struct staged_file *));
    if (!all)
        return false;
    count = 0;
    if (expr->staged)
        all[count++] = expr->staged;
    for (size_t i = 0; i < expr->input_count; i++)
        for (size_t j = 0; j < expr->inputs[i]->staged_count; j++)
            all[count++] = expr->inputs[i]->staged_files[j];
    qsort(all, count, sizeof(struct staged_file *), compare_staged_files);
    for (size_t i = 0; i < count; i++)
        if (!i || all[i] != all[i - 1])
            all[expr->staged_count++] = all[i];
    expr->staged_files = all;
    return true;
}

static struct effort inherit_effort(const struct expr *expr)
{
    struct effort effort = {expr_size(expr), 1};
    for (size_t i = 0; i < expr->input_count; i++) {
        struct effort input = expr->inputs[i]->effort;
        effort.reach = max_u64(effort.reach, input.reach);
        effort.passes = fmaxf(effort.passes, input.passes);
        effort.is_turned |= input.is_turned;
    }
    return effort;
}

struct expr *expr_new(struct expr_recipe recipe)
{
    static atomic_uint_least64_t last_serial;
    assert(recipe.struct_size >= sizeof(struct expr));
    unsigned depth = 0;
    for (size_t i = 0; i < recipe.input_count; i++)
        depth = (unsigned)max_u64(depth, recipe.inputs[i]->depth + 1);
    if (depth > EXPR_MAX_DEPTH)
        return FAIL_NULL(ELOOP, "over %d edits are stacked on one tensor; commit, or undo some",
                         EXPR_MAX_DEPTH);

    /* The list of inputs, and any owner of blocks, lie behind the kind's struct. */
    size_t list_at = div_round_up(recipe.struct_size, sizeof(void *)) * sizeof(void *);
    size_t owner_at = list_at + recipe.input_count * sizeof(struct expr *);
    struct expr *expr = mem_zeroed(1, owner_at + (recipe.kind->blocks ? sizeof *expr->blocks : 0));
    if (!expr)
        return NULL;
    *expr = (struct expr){.kind = recipe.kind,
                          .references = 1,
                          .depth = depth,
                          .serial = ++last_serial,
                          .fixed_size = recipe.size,
                          .width = recipe.width,
                          .inputs = (struct expr **)((char *)expr + list_at),
                          .input_count = recipe.input_count,
                          .staged = recipe.staged};
    for (size_t i = 0; i < recipe.input_count; i++)
        expr->inputs[i] = recipe.inputs[i];
    if (recipe.kind->blocks) {
        expr->blocks = (struct block_owner *)((char *)expr + owner_at);
        *expr->blocks = (struct block_owner){recipe.kind->blocks, expr};
    }
    expr->effort = inherit_effort(expr);
    if (!gather_staged_files(expr)) {
        free(expr);
        return NULL;
    }
    for (size_t i = 0; i < recipe.input_count; i++)
        expr_seal(expr_ref(expr->inputs[i]));
    if (expr->staged)
        staged_ref(expr->staged);
    return expr;
}

struct expr *expr_ref(struct expr *expr)
{
    if (expr)
        atomic_fetch_add(&expr->references, 1);
    return expr;
}

void expr_unref(struct expr *expr)
{
    if (!expr || atomic_fetch_sub(&expr->references, 1) > 1)
        return;
    if (expr->blocks)
        cache_forget(expr->blocks);
    if (expr->kind->destroy)
        expr->kind->destroy(expr);
    for (size_t i = 0; i < expr->input_count; i++)
        expr_unref(expr->inputs[i]);
    staged_unref(expr->staged);
    free(expr->staged_files);
    free(expr);
}

struct expr *expr_hold(struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        staged_hold(expr->staged_files[i]);
    return expr_ref(expr);
}

void expr_release(struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        staged_release(expr->staged_files[i]);
    expr_unref(expr);
}

void expr_pin(struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        staged_pin(expr->staged_files[i]);
    expr_ref(expr);
}

void expr_unpin(struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        staged_unpin(expr->staged_files[i]);
    expr_unref(expr);
}

void expr_seal(struct expr *expr)
{
    if (expr && expr->staged)
        expr->staged->sealed = true;
}

void expr_await_write(const struct expr *expr)
{
    if (!expr->staged)
        return;
    pthread_rwlock_rdlock(&expr->staged->lock);
    pthread_rwlock_unlock(&expr->staged->lock);
}

uint64_t expr_size(const struct expr *expr)
{
    return expr->staged ? expr->staged->size : expr->fixed_size;
}

bool expr_is_same(const struct expr *a, const struct expr *b)
{
    return a == b || (a->kind == b->kind && a->kind->is_same && a->kind->is_same(a, b));
}

uint64_t expr_version(const struct expr *expr)
{
    /* An overlay goes by its staged file, since dropping a base that it hides changes no byte. */
    uint64_t parts[] = {expr->serial, 0, 0};
    if (expr->staged) {
        parts[0] = 0;
        parts[1] = expr->staged->id;
        parts[2] = expr->staged->version;
    }
    return hash_bytes(parts, sizeof parts, 0);
}

bool expr_sync(const struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        if (!staged_sync(expr->staged_files[i]))
            return false;
    return true;
}

bool expr_is_suspect(const struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        if (expr->staged_files[i]->suspect)
            return true;
    return false;
}

const struct staged_file *expr_find_lost(const struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++)
        if (expr->staged_files[i]->lost)
            return expr->staged_files[i];
    return NULL;
}

bool expr_is_too_dear(const struct expr *expr, uint64_t usual_size)
{
    enum { PASSES_BORNE = 16, SMALLEST_READ = 4 * KIB };
    double cost = (double)expr->effort.passes * (double)max_u64(expr_size(expr), SMALLEST_READ);
    uint64_t usual = max_u64(max_u64(usual_size, expr->effort.reach), MIB);
    return cost > PASSES_BORNE * (double)usual;
}

bool expr_read(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    /* An overlay checks the range itself, since a write under way may still shrink it. */
    assert(expr->staged || bytes_within(expr->fixed_size, offset, size) == size);
    return !size || expr->kind->read(expr, data, size, offset);
}

bool expr_locate(const struct expr *expr, uint64_t offset, uint64_t size, struct span *span)
{
    assert(size > 0);
    *span = (struct span){size, NO_FILE, offset, expr};
    return !expr->kind->locate || expr->kind->locate(expr, offset, span);
}

static bool read_for_reader(void *context, void *data, size_t size, uint64_t offset)
{
    return expr_read(context, data, size, offset);
}

struct byte_reader expr_reader(struct expr *expr)
{
    return (struct byte_reader){read_for_reader, expr, expr_size(expr)};
}
