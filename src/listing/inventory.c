#include "listing/inventory.h"

#include <math.h>

_Static_assert(DTYPE_UNKNOWN < 63, "each dtype has a bit in a sum");

void inventory_free(struct inventory *inventory)
{
    free(inventory->tensors.items);
    free(inventory->ties.items);
}

struct tensor_sum sum_of_tensor(const struct listed_tensor *tensor)
{
    enum dtype_id id = tensor->spec ? tensor->spec->dtype->id : DTYPE_UNKNOWN;
    return (struct tensor_sum){
        .name = tensor->name,
        .spec = tensor->spec,
        .tensors = 1,
        /* As in `stfs check`, an element of an unknown dtype may not be a parameter. */
        .parameters = tensor->spec && id != DTYPE_UNKNOWN ? spec_count(tensor->spec) : 0,
        .bytes = tensor->size,
        .dtypes = UINT64_C(1) << id,
        .stats = tensor->stats ? *tensor->stats : (struct stats){0},
    };
}

static uint64_t count_finite(const struct stats *stats)
{
    return stats->count - stats->nan - stats->inf;
}

static void add_stats(struct stats *sum, const struct stats *more)
{
    struct stats all = count_finite(sum) || !more->count ? *sum : *more;
    if (count_finite(sum) && count_finite(more)) {
        long double share =
            (long double)count_finite(more) / (long double)(count_finite(sum) + count_finite(more));
        long double shift = (long double)more->mean - sum->mean;
        all.min = fmin(sum->min, more->min);
        all.max = fmax(sum->max, more->max);
        all.mean = (double)(sum->mean + shift * share);
        all.std = (double)sqrtl((1 - share) * sum->std * sum->std + share * more->std * more->std +
                                share * (1 - share) * shift * shift);
        all.l2 = hypot(sum->l2, more->l2);
    }
    all.count = sum->count + more->count;
    all.zeros = sum->zeros + more->zeros;
    all.nan = sum->nan + more->nan;
    all.inf = sum->inf + more->inf;
    *sum = all;
}

void sum_add(struct tensor_sum *sum, const struct tensor_sum *more)
{
    if (!sum->tensors)
        sum->spec = more->spec;
    sum->shapes_differ |=
        more->shapes_differ || !sum->spec || !more->spec || !spec_same_shape(sum->spec, more->spec);
    sum->tensors += more->tensors;
    sum->parameters += more->parameters;
    sum->bytes += more->bytes;
    sum->dtypes |= more->dtypes;
    if (more->stats.count)
        add_stats(&sum->stats, &more->stats);
}

bool inventory_total(const struct inventory *inventory, struct tensor_sum *total)
{
    *total = (struct tensor_sum){"total"};
    VEC_EACH (tensor, &inventory->tensors) {
        struct tensor_sum one = sum_of_tensor(tensor);
        if (one.parameters > UINT64_MAX - total->parameters ||
            one.bytes > UINT64_MAX - total->bytes)
            return FAIL(EINVAL, "the model's size overflows 64 bits");
        sum_add(total, &one);
    }
    return true;
}

size_t length_of_parts(const char *name, uint64_t parts)
{
    size_t length = strcspn(name, "./");
    while (--parts && name[length])
        length += 1 + strcspn(name + length + 1, "./");
    return length;
}

bool inventory_sums(const struct inventory *inventory, tensor_sums *sums, struct arena *arena)
{
    AUTO_MAP struct map positions = {0};
    if (!inventory->depth && !VEC_RESERVE(sums, inventory->tensors.count))
        return false;
    VEC_EACH (tensor, &inventory->tensors) {
        struct tensor_sum one = sum_of_tensor(tensor);
        uint32_t earlier = NOT_FOUND;
        if (inventory->depth) {
            one.name = arena_copy(arena, one.name, length_of_parts(one.name, inventory->depth));
            if (!one.name || !map_add(&positions, one.name, sums->count, &earlier))
                return false;
        }
        if (earlier < sums->count)
            sum_add(&sums->items[earlier], &one);
        else if (!VEC_PUSH(sums, one))
            return false;
    }
    return true;
}
