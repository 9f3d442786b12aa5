#include "format/compare.h"

#include <math.h>

#include "base/report.h"
#include "format/component.h"
#include "tensor/convert.h"

static bool compare_values(struct difference *difference, const struct source *before,
                           const struct source *after)
{
    const struct tensor *a = difference->before, *b = difference->after;
    struct source_tensor places[] = {{before, a}, {after, b}};
    struct tensor_reader readers[] = {source_reader(&places[0]), source_reader(&places[1])};
    struct distance *distance = &difference->distance;
    bool decodable =
        convert_check_decodable(a->spec.dtype) && convert_check_decodable(b->spec.dtype);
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

static bool compare_tensor(struct comparison *found, const struct source *before,
                           const struct source *after, const struct tensor *tensor)
{
    struct difference difference = {tensor, source_find(after, tensor->name)};
    if (!difference.after)
        return VEC_PUSH(&found->removed, tensor->name) && progress_add(tensor->size);
    difference.retyped = !spec_same_dtype(&tensor->spec, &difference.after->spec);
    difference.reshaped = !spec_same_shape(&tensor->spec, &difference.after->spec);
    return compare_values(&difference, before, after) &&
           (!(difference.retyped || difference.reshaped || difference.changed) ||
            VEC_PUSH(&found->tensors, difference));
}

static bool compare_metadata(struct comparison *found, const struct metadata *before,
                             const struct metadata *after)
{
    VEC_EACH (pair, &before->pairs) {
        const char *now = metadata_get(after, pair->key);
        if ((!now || !str_eq(now, pair->value)) &&
            !VEC_PUSH(&found->metadata, (struct metadata_difference){pair->key, pair->value, now}))
            return false;
    }
    VEC_EACH (pair, &after->pairs)
        if (!metadata_get(before, pair->key) &&
            !VEC_PUSH(&found->metadata, (struct metadata_difference){pair->key, NULL, pair->value}))
            return false;
    return true;
}

static bool list_uncompared(struct comparison *found, const struct source *before,
                            const struct source *after)
{
    const struct source *sides[] = {before, after};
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

bool compare_models(struct comparison *found, const struct source *before,
                    const struct source *after)
{
    uint64_t bytes = 0;
    bool ok = true;
    *found = (struct comparison){0};
    VEC_EACH (tensor, &before->tensors)
        bytes += tensor->size;
    progress_begin("comparing", bytes);
    VEC_EACH (tensor, &before->tensors)
        ok = ok && compare_tensor(found, before, after, tensor);
    progress_end();
    VEC_EACH (tensor, &after->tensors)
        ok = ok && (source_find(before, tensor->name) || VEC_PUSH(&found->added, tensor->name));
    if (!ok || !list_uncompared(found, before, after))
        return false;
    if (!compare_metadata(found, &before->metadata, &after->metadata))
        return false;
    /* The key tells the component, so the values are shown as the files have them. */
    VEC_EACH (entry, &found->metadata) {
        if (entry->before)
            entry->before += component_prefix_length(before, entry->key);
        if (entry->after)
            entry->after += component_prefix_length(after, entry->key);
    }
    return true;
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
    free(found->metadata.items);
}
