#include "model/compare.h"

#include <math.h>

#include "base/report.h"

static bool compare_values(struct difference *difference)
{
    const struct tensor *a = difference->before, *b = difference->after;
    AUTO_HELD struct expr *held_a = expr_hold(a->expr);
    AUTO_HELD struct expr *held_b = expr_hold(b->expr);
    struct tensor_reader readers[] = {tensor_reader(a), tensor_reader(b)};
    struct distance *distance = &difference->distance;
    bool decodable = measure_check_dtype(a->spec.dtype) && measure_check_dtype(b->spec.dtype);
    if (spec_count(&a->spec) != spec_count(&b->spec) || (difference->retyped && !decodable))
        return progress_add(a->size);
    if ((decodable || a->size == b->size) && !measure_distance(&readers[0], &readers[1], distance))
        return false;
    /* A wider dtype with the same values is no change. With the same dtype, any other bit is. */
    difference->changed = !distance->identical &&
                          (!difference->retyped || distance->max_abs > 0 || distance->nonfinite);
    if (!decodable)
        distance->max_abs = distance->relative_l2 = distance->cosine = NAN;
    return true;
}

static bool compare_tensor(struct comparison *found, const struct model *after,
                           const struct tensor *tensor)
{
    struct difference difference = {tensor, model_find(after, tensor->name)};
    if (!difference.after)
        return VEC_PUSH(&found->removed, tensor->name) && progress_add(tensor->size);
    difference.retyped = !spec_same_dtype(&tensor->spec, &difference.after->spec);
    difference.reshaped = !spec_same_shape(&tensor->spec, &difference.after->spec);
    if (!compare_values(&difference))
        return false;
    bool differs = difference.retyped || difference.reshaped || difference.changed;
    return !differs || VEC_PUSH(&found->tensors, difference);
}

/* The key tells the component, so a value is shown as its file has it. */
static const char *shown_value(const struct model *model, const char *key)
{
    const char *value = metadata_get(&model->metadata, key);
    return value ? value + model_prefix_length(model, key) : NULL;
}

static enum value_type type_in(const struct model *model, const char *key)
{
    const struct pair *pair = metadata_find(&model->metadata, key);
    return pair ? pair->exact : VALUE_UNTYPED;
}

static bool compare_metadata(struct comparison *found, const struct model *before,
                             const struct model *after)
{
    VEC_EACH (pair, &before->metadata.pairs) {
        struct metadata_difference entry = {pair->key, shown_value(before, pair->key),
                                            shown_value(after, pair->key), pair->exact,
                                            type_in(after, pair->key)};
        if (!metadata_has(&after->metadata, *pair) && !VEC_PUSH(&found->metadata, entry))
            return false;
    }
    VEC_EACH (pair, &after->metadata.pairs) {
        struct metadata_difference entry = {pair->key, NULL, shown_value(after, pair->key),
                                            .after_type = pair->exact};
        if (!metadata_get(&before->metadata, pair->key) && !VEC_PUSH(&found->metadata, entry))
            return false;
    }
    return true;
}

static bool list_uncompared(struct comparison *found, const struct model *before,
                            const struct model *after)
{
    const struct model *sides[] = {before, after};
    AUTO_MAP struct map listed = {0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        VEC_EACH (name, &sides[i]->lost) {
            uint32_t earlier;
            if (!map_add(&listed, *name, 0, &earlier))
                return false;
            if (earlier == NOT_FOUND && !VEC_PUSH(&found->uncompared, *name))
                return false;
        }
    }
    return true;
}

bool compare_models(struct comparison *found, const struct model *before, const struct model *after)
{
    uint64_t bytes = 0;
    bool ok = true;
    *found = (struct comparison){0};
    VEC_EACH (tensor, &before->tensors)
        bytes += tensor->size;
    progress_begin("comparing", bytes);
    VEC_EACH (tensor, &before->tensors)
        ok = ok && compare_tensor(found, after, tensor);
    progress_end();
    VEC_EACH (tensor, &after->tensors)
        ok = ok && (model_find(before, tensor->name) || VEC_PUSH(&found->added, tensor->name));
    return ok && list_uncompared(found, before, after) && compare_metadata(found, before, after);
}

static bool list_unmatched(struct unmatched *side, const string_list *names,
                           const struct comparison *by_name)
{
    VEC_EACH (name, names)
        if (!VEC_PUSH(&side->tensors, model_find(side->model, *name)))
            return false;
    VEC_EACH (difference, &by_name->tensors)
        if (!VEC_PUSH(&side->tensors, model_find(side->model, difference->before->name)))
            return false;
    return true;
}

static bool keep_unless(string_list *kept, const string_list *names, const struct map *explained)
{
    VEC_EACH (name, names)
        if (map_get(explained, *name) == NOT_FOUND && !VEC_PUSH(kept, *name))
            return false;
    return true;
}

static bool keep_unexplained(struct comparison *net, const struct comparison *by_name,
                             const struct model *before, const struct model *after)
{
    AUTO_MAP struct map left = {0};
    AUTO_MAP struct map arrived = {0};
    VEC_EACH (move, &net->moved)
        if (!map_add(&left, move->before->name, 0, NULL) ||
            !map_add(&arrived, move->after->name, 0, NULL))
            return false;
    if (!keep_unless(&net->added, &by_name->added, &arrived) ||
        !keep_unless(&net->removed, &by_name->removed, &left))
        return false;
    VEC_EACH (difference, &by_name->tensors) {
        const char *name = difference->before->name;
        if (map_get(&left, name) != NOT_FOUND || map_get(&arrived, name) != NOT_FOUND)
            continue;
        if (!VEC_PUSH(&net->tensors, *difference))
            return false;
    }
    size_t unmoved = 0;
    VEC_EACH (tensor, &before->tensors) {
        if (!model_find(after, tensor->name))
            continue;
        bool has_left = map_get(&left, tensor->name) != NOT_FOUND;
        bool has_arrived = map_get(&arrived, tensor->name) != NOT_FOUND;
        unmoved += !has_left && !has_arrived;
        if (has_left != has_arrived &&
            !VEC_PUSH(has_left ? &net->added : &net->removed, tensor->name))
            return false;
    }
    net->same = unmoved - net->tensors.count;
    return true;
}

bool compare_with_moves(struct comparison *net, const struct comparison *by_name,
                        const struct model *before, const struct model *after)
{
    struct unmatched gone = {before}, come = {after};
    *net = (struct comparison){0};
    bool ok = list_unmatched(&gone, &by_name->removed, by_name) &&
              list_unmatched(&come, &by_name->added, by_name) &&
              find_moved(&net->moved, &gone, &come);
    free(gone.tensors.items);
    free(come.tensors.items);
    return ok && keep_unexplained(net, by_name, before, after) &&
           list_uncompared(net, before, after) && compare_metadata(net, before, after);
}

static int gravity(const struct difference *difference)
{
    if (!difference->changed)
        return 0;
    if (difference->distance.nonfinite)
        return 3;
    /* Zeros that differ only in their signs have no relative error either. */
    bool is_measured =
        !isnan(difference->distance.relative_l2) || difference->distance.max_abs == 0;
    return is_measured ? 1 : 2;
}

static int compare_largest_first(double a, double b)
{
    a = isnan(a) ? 0 : a;
    b = isnan(b) ? 0 : b;
    return (a < b) - (a > b);
}

static int compare_errors(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    int order = gravity(b) - gravity(a);
    if (!order)
        order = compare_largest_first(a->distance.relative_l2, b->distance.relative_l2);
    if (!order)
        order = compare_largest_first(a->distance.max_abs, b->distance.max_abs);
    return order ? order : compare_u64((uintptr_t)a->before, (uintptr_t)b->before);
}

void comparison_sort(struct comparison *found)
{
    VEC_SORT(&found->tensors, compare_errors);
}

struct comparison_counts comparison_count(const struct comparison *found)
{
    struct comparison_counts counts = {0};
    VEC_EACH (tensor, &found->tensors) {
        counts.changed += tensor->changed;
        counts.retyped += tensor->retyped;
        counts.reshaped += tensor->reshaped;
        if (tensor->changed && (!counts.worst || compare_errors(tensor, counts.worst) < 0))
            counts.worst = tensor;
    }
    return counts;
}

bool comparison_is_empty(const struct comparison *found)
{
    return !found->added.count && !found->removed.count && !found->tensors.count &&
           !found->metadata.count && !found->uncompared.count;
}

void comparison_free(struct comparison *found)
{
    free(found->added.items);
    free(found->removed.items);
    free(found->uncompared.items);
    free(found->tensors.items);
    free(found->moved.items);
    free(found->metadata.items);
}
