#include "expr/expr.h"

#include <assert.h>
#include <math.h>

#include "base/hash.h"
#include "stage/staged_state.h"

static int compare_layers(const void *left, const void *right)
{
    struct layer *const *a = left, *const *b = right;
    return compare_u64((uintptr_t)*a, (uintptr_t)*b);
}

/* A flat list spares every question about staged files a walk through shared inputs. */
static bool gather_layers(struct bytes *bytes)
{
    size_t count = bytes->layer ? 1 : 0;
    for (size_t i = 0; i < bytes->input_count; i++)
        count += bytes->inputs[i]->layer_count;
    if (!count)
        return true;
    struct layer **all = mem_zeroed(count, sizeof(struct layer *));
    if (!all)
        return false;
    count = 0;
    if (bytes->layer)
        all[count++] = bytes->layer;
    for (size_t i = 0; i < bytes->input_count; i++)
        for (size_t j = 0; j < bytes->inputs[i]->layer_count; j++)
            all[count++] = bytes->inputs[i]->layers[j];
    qsort(all, count, sizeof(struct layer *), compare_layers);
    for (size_t i = 0; i < count; i++)
        if (!i || all[i] != all[i - 1])
            all[bytes->layer_count++] = all[i];
    bytes->layers = all;
    return true;
}

static struct effort inherit_effort(const struct bytes *bytes)
{
    struct effort effort = {bytes_size(bytes), 1};
    for (size_t i = 0; i < bytes->input_count; i++) {
        struct effort input = bytes->inputs[i]->effort;
        effort.reach = max_u64(effort.reach, input.reach);
        effort.passes = fmaxf(effort.passes, input.passes);
        effort.is_turned |= input.is_turned;
    }
    return effort;
}

struct bytes *bytes_new(struct bytes_recipe recipe)
{
    static atomic_uint_least64_t last_serial;
    assert(recipe.struct_size >= sizeof(struct bytes));
    unsigned depth = 0;
    for (size_t i = 0; i < recipe.input_count; i++)
        depth = (unsigned)max_u64(depth, recipe.inputs[i]->depth + 1);
    if (depth > BYTES_MAX_DEPTH) {
        error_set(ELOOP, "over %d edits are stacked on one tensor; commit, or undo some",
                  BYTES_MAX_DEPTH);
        return NULL;
    }

    /* The list of inputs lies behind the kind's struct, in the same block. */
    size_t list_at = div_round_up(recipe.struct_size, sizeof(void *)) * sizeof(void *);
    struct bytes *bytes = mem_zeroed(1, list_at + recipe.input_count * sizeof(struct bytes *));
    if (!bytes)
        return NULL;
    *bytes = (struct bytes){.kind = recipe.kind,
                            .references = 1,
                            .depth = depth,
                            .serial = ++last_serial,
                            .fixed_size = recipe.size,
                            .inputs = (struct bytes **)((char *)bytes + list_at),
                            .input_count = recipe.input_count,
                            .layer = recipe.layer};
    for (size_t i = 0; i < recipe.input_count; i++)
        bytes->inputs[i] = recipe.inputs[i];
    bytes->effort = inherit_effort(bytes);
    if (!gather_layers(bytes)) {
        free(bytes);
        return NULL;
    }
    for (size_t i = 0; i < recipe.input_count; i++)
        bytes_seal(bytes_ref(bytes->inputs[i]));
    if (bytes->layer)
        layer_ref(bytes->layer);
    return bytes;
}

struct bytes *bytes_ref(struct bytes *bytes)
{
    if (bytes)
        atomic_fetch_add(&bytes->references, 1);
    return bytes;
}

void bytes_unref(struct bytes *bytes)
{
    if (!bytes || atomic_fetch_sub(&bytes->references, 1) > 1)
        return;
    if (bytes->kind->destroy)
        bytes->kind->destroy(bytes);
    for (size_t i = 0; i < bytes->input_count; i++)
        bytes_unref(bytes->inputs[i]);
    layer_unref(bytes->layer);
    free(bytes->layers);
    free(bytes);
}

struct bytes *bytes_hold(struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        layer_hold(bytes->layers[i]);
    return bytes_ref(bytes);
}

void bytes_release(struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        layer_release(bytes->layers[i]);
    bytes_unref(bytes);
}

void bytes_pin(struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        layer_pin(bytes->layers[i]);
    bytes_ref(bytes);
}

void bytes_unpin(struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        layer_unpin(bytes->layers[i]);
    bytes_unref(bytes);
}

void bytes_seal(struct bytes *bytes)
{
    if (bytes && bytes->layer)
        bytes->layer->sealed = true;
}

void bytes_await_write(const struct bytes *bytes)
{
    if (!bytes->layer)
        return;
    pthread_rwlock_rdlock(&bytes->layer->lock);
    pthread_rwlock_unlock(&bytes->layer->lock);
}

uint64_t bytes_size(const struct bytes *bytes)
{
    return bytes->layer ? bytes->layer->size : bytes->fixed_size;
}

uint64_t bytes_version(const struct bytes *bytes)
{
    /* An overlay goes by its layer, since dropping a base that it hides changes no byte. */
    uint64_t parts[] = {bytes->serial, 0, 0};
    if (bytes->layer) {
        parts[0] = 0;
        parts[1] = bytes->layer->id;
        parts[2] = bytes->layer->version;
    }
    return hash_bytes(parts, sizeof parts, 0);
}

bool bytes_sync(const struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        if (!layer_sync(bytes->layers[i]))
            return false;
    return true;
}

bool bytes_are_suspect(const struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        if (bytes->layers[i]->suspect)
            return true;
    return false;
}

const struct layer *bytes_find_lost(const struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++)
        if (bytes->layers[i]->lost)
            return bytes->layers[i];
    return NULL;
}

bool bytes_are_too_dear(const struct bytes *bytes, uint64_t usual_size)
{
    enum { PASSES_BORNE = 16, SMALLEST_READ = 4 * KIB };
    double cost = (double)bytes->effort.passes * (double)max_u64(bytes_size(bytes), SMALLEST_READ);
    uint64_t usual = max_u64(max_u64(usual_size, bytes->effort.reach), MIB);
    return cost > PASSES_BORNE * (double)usual;
}

bool bytes_read(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    /* An overlay checks the range itself, since a write under way may still shrink it. */
    assert(bytes->layer || bytes_within(bytes->fixed_size, offset, size) == size);
    return !size || bytes->kind->read(bytes, data, size, offset);
}

bool bytes_locate(const struct bytes *bytes, uint64_t offset, uint64_t size, struct span *span)
{
    assert(size > 0);
    *span = (struct span){size, NO_FILE};
    return !bytes->kind->locate || bytes->kind->locate(bytes, offset, span);
}

static bool read_for_reader(void *context, void *data, size_t size, uint64_t offset)
{
    return bytes_read(context, data, size, offset);
}

struct byte_reader bytes_reader(struct bytes *bytes)
{
    return (struct byte_reader){read_for_reader, bytes, bytes_size(bytes)};
}
