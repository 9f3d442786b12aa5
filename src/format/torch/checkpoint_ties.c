/* Tensors that are the very same view are stored once, as the reference's save_model does. */
#include "format/torch/checkpoint.h"
#include "format/torch/strided.h"

/* A mount shows no tie beyond these limits, so such a tensor is kept in full. */
enum { METADATA_KEY_LIMIT = 100000, FILE_NAME_ROOM = 240 };

static bool can_name_a_tie(const char *name)
{
    size_t escaped = 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        escaped += *at < ' ' || strchr("/%\x7f", *at) ? strlen("%XX") : 1;
    return escaped && escaped <= FILE_NAME_ROOM && !str_eq(name, "format");
}

static int compare_views(const struct tensor *a, const struct tensor *b)
{
    const uint64_t keys[][2] = {
        {a->shard, b->shard},
        {a->offset, b->offset},
        {a->spec.dtype->id, b->spec.dtype->id},
        {a->spec.rank, b->spec.rank},
        {strided_size(a->strided), strided_size(b->strided)},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return compare_u64(keys[i][0], keys[i][1]);
    int order = memcmp(a->spec.shape, b->spec.shape, a->spec.rank * sizeof *a->spec.shape);
    return order || !a->strided || !b->strided
               ? order
               : memcmp(a->strided, b->strided, strided_size(a->strided));
}

static int compare_views_then_places(const void *left, const void *right)
{
    const struct tensor *a = *(struct tensor *const *)left, *b = *(struct tensor *const *)right;
    int order = compare_views(a, b);
    return order ? order : (a > b) - (a < b);
}

/* Sets `kept_names[i]` for each tensor that repeats an earlier one. */
static bool find_repeats(const struct source *source, const char **kept_names)
{
    AUTO_FREE struct tensor **order = mem_zeroed(source->tensors.count, sizeof(struct tensor *));
    size_t count = 0;
    if (!order)
        return false;
    VEC_EACH (tensor, &source->tensors)
        if (tensor->size && !tensor->lost)
            order[count++] = tensor;
    qsort(order, count, sizeof(struct tensor *), compare_views_then_places);
    for (size_t i = 1, first = 0; i < count; i++) {
        if (compare_views(order[first], order[i]) != 0)
            first = i;
        else if (can_name_a_tie(order[i]->name))
            kept_names[source_position(source, order[i])] = order[first]->name;
    }
    return true;
}

static bool tie_repeats(struct source *source)
{
    AUTO_FREE const char **kept_names = mem_zeroed(source->tensors.count, sizeof *kept_names);
    if (!kept_names || !find_repeats(source, kept_names))
        return false;
    size_t kept = 0, keys = 1;
    VEC_EACH (tensor, &source->tensors) {
        const char *kept_name = kept_names[source_position(source, tensor)];
        if (!kept_name || ++keys > METADATA_KEY_LIMIT)
            source->tensors.items[kept++] = *tensor;
        else if (!metadata_set(&source->shards.items[tensor->shard].metadata, tensor->name,
                               kept_name))
            return false;
    }
    source->tensors.count = kept;
    return true;
}

bool checkpoint_finish(struct source *source, bool tie)
{
    VEC_EACH (shard, &source->shards)
        if (!metadata_set(&shard->metadata, "format", "pt"))
            return false;
    return !tie || tie_repeats(source);
}
