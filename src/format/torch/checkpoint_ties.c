/* Tensors that are the very same view are stored once, as the reference's save_model does. */
#include "expr/strided.h"
#include "format/torch/checkpoint.h"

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
    const struct strided *one = expr_as_strided(a->expr), *other = expr_as_strided(b->expr);
    const uint64_t keys[][2] = {
        {a->shard, b->shard},
        {a->offset, b->offset},
        {a->spec.dtype->id, b->spec.dtype->id},
        {a->spec.rank, b->spec.rank},
        {one ? one->rank : 0, other ? other->rank : 0},
        {one ? one->changes : 0, other ? other->changes : 0},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return compare_u64(keys[i][0], keys[i][1]);
    int order = memcmp(a->spec.shape, b->spec.shape, a->spec.rank * sizeof *a->spec.shape);
    return order || !one || !other
               ? order
               : memcmp(one->axes, other->axes, one->rank * sizeof(struct axis));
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
    AUTO_FREE struct tensor **order =
        mem_zeroed(source->model.tensors.count, sizeof(struct tensor *));
    size_t count = 0;
    if (!order)
        return false;
    /* A late tie would change the metadata under the edits that stfs 0.1.0 staged. */
    VEC_EACH (tensor, &source->model.tensors)
        if (tensor->size && !tensor->lost && !tensor->late)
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

/* However many notices there are, this one is shown. */
static bool tell_of_ties(struct source *source, size_t count, struct pair first)
{
    const char *line = arena_printf(
        &source->arena,
        "%zu tensor%s the very same as another, and stored only as a tie in the metadata "
        "(\"%.200s\" is \"%.200s\"%s); -o untie stores each in full, as a strict load_state_dict "
        "needs",
        count, count == 1 ? " is" : "s are", first.key, first.value, count == 1 ? "" : ", ...");
    return line && VEC_PUSH(&source->notices, line);
}

static bool tie_repeats(struct source *source)
{
    AUTO_FREE const char **kept_names = mem_zeroed(source->model.tensors.count, sizeof *kept_names);
    if (!kept_names || !find_repeats(source, kept_names))
        return false;
    size_t kept = 0, keys = 1;
    struct pair first = {0};
    VEC_EACH (tensor, &source->model.tensors) {
        const char *kept_name = kept_names[source_position(source, tensor)];
        if (!kept_name || ++keys > METADATA_KEY_LIMIT) {
            source->model.tensors.items[kept++] = *tensor;
            continue;
        }
        if (!metadata_set(&source->shards.items[tensor->shard].metadata, tensor->name, kept_name))
            return false;
        if (!first.key)
            first = (struct pair){.key = tensor->name, .value = kept_name};
    }
    size_t tie_count = source->model.tensors.count - kept;
    source->model.tensors.count = kept;
    return !tie_count || tell_of_ties(source, tie_count, first);
}

/* If stfs 0.1.0 could open none of the files, it staged no edits that need to be spared. */
static void settle_lateness(struct source *source)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !shard->late)
            return;
    VEC_EACH (shard, &source->shards)
        shard->late = false;
    VEC_EACH (tensor, &source->model.tensors)
        tensor->late = false;
}

bool checkpoint_finish(struct source *source, bool tie)
{
    settle_lateness(source);
    VEC_EACH (shard, &source->shards)
        if (!metadata_set(&shard->metadata, "format", "pt"))
            return false;
    return !tie || tie_repeats(source);
}
