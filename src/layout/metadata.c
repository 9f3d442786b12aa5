#include "layout/metadata.h"

#include "format/gguf/split.h"
#include "layout/hashes.h"

/* Works out one file's metadata. All of it is in the component's own terms, without its prefix. */
struct gathering {
    struct layout *layout;
    const struct laid_file *file;
    struct component component;
    const struct metadata *planned;
    struct metadata *metadata;
};

/* A key that only some shards have, or on which they disagree, is not the user's to see or edit. */
static bool add_private_keys(const struct gathering *gathering, const struct shard *shard,
                             bool with_shared)
{
    struct layout *layout = gathering->layout;
    const struct metadata *shared = &gathering->component.source->model.metadata;
    VEC_EACH (pair, &shard->metadata.pairs) {
        const char *edited = metadata_get(gathering->planned, pair->key);
        const char *earlier = metadata_get(gathering->metadata, pair->key);
        if (edited ? !with_shared : metadata_get(shared, pair->key) != NULL)
            continue;
        if (!earlier &&
            !metadata_set(gathering->metadata, pair->key, edited ? edited : pair->value))
            return false;
        if (!earlier || str_eq(earlier, pair->value))
            continue;
        const char *text = arena_printf(
            &layout->arena,
            "the shards disagree on the metadata key \"%.200s\"; the value in %s is left out",
            pair->key, shard->name);
        if (!text || !VEC_PUSH(&layout->notices, text))
            return false;
    }
    return true;
}

/* A tie that only the index notes stays there, for as long as there is one. */
static bool stays_in_index(const struct gathering *gathering, const char *key)
{
    const struct source *own = gathering->component.source;
    if (!gathering->file->is_indexed || !metadata_get(&own->index_ties, key))
        return false;
    VEC_EACH (shard, &own->shards)
        if (shard->file.fd >= 0 && !metadata_get(&shard->metadata, key))
            return true;
    return false;
}

/* accelerate refuses metadata without "format", so stfs adds it where only ties made any. */
static bool add_format(const struct gathering *gathering)
{
    const struct source *own = gathering->component.source;
    CLEANUP(metadata_free) struct metadata ties = {0};
    if (!gathering->metadata->pairs.count || !own->shards.count || own->as_released)
        return true;
    VEC_EACH (shard, &own->shards)
        if (shard->metadata.pairs.count)
            return true;
    if (!component_take_entries(&ties, &gathering->layout->plan->ties, gathering->component.prefix))
        return false;
    VEC_EACH (pair, &gathering->metadata->pairs)
        if (!metadata_get(&ties, pair->key))
            return true;
    return metadata_set(gathering->metadata, "format", "pt");
}

static bool gather_entries(const struct gathering *gathering)
{
    const struct laid_file *file = gathering->file;
    const struct source *source = gathering->layout->plan->source;
    if (file->shard && gathering->component.source->shards.count > 1 &&
        !add_private_keys(gathering, file->shard, true))
        return false;
    VEC_EACH (pair, &gathering->planned->pairs)
        if (!stays_in_index(gathering, pair->key) && !metadata_put(gathering->metadata, *pair))
            return false;
    uint32_t last = NOT_FOUND;
    for (size_t i = 0; !file->shard && i < file->count; i++) {
        const struct tensor *anchor = file->tensors[i].anchor;
        if (!anchor || (last != NOT_FOUND && anchor->shard <= last))
            continue;
        last = anchor->shard;
        if (!add_private_keys(gathering, &source->shards.items[last], false))
            return false;
    }
    return true;
}

static bool check_split_keys(const struct layout *layout)
{
    const struct metadata *planned = &layout->plan->metadata;
    VEC_EACH (pair, &planned->pairs)
        if (split_is_key(pair->key) &&
            (source_is_split(layout->plan->source) || split_place_of(planned).count > 1))
            return FAIL(EINVAL,
                        "stfs itself writes the key \"%s\"; remove it, and split a model with -o "
                        "output=DIR,shard_size=SIZE",
                        pair->key);
    return true;
}

/* A file whose keys are not edited keeps their order, so that it need not be written. */
static bool gather_gguf_keys(struct layout *layout, const struct laid_file *file,
                             struct metadata *metadata)
{
    const struct plan *plan = layout->plan;
    struct split_place place = {(uint64_t)(file - layout->files.items), layout->files.count};
    bool is_kept =
        file->shard && file->shard->bytes && place.count > 1 &&
        (place.position || metadata_equal(&plan->metadata, &plan->source->model.metadata));
    const struct metadata *from = is_kept ? &file->shard->metadata : &plan->metadata;
    if (!place.position && !check_split_keys(layout))
        return false;
    VEC_EACH (pair, &from->pairs)
        if ((is_kept || !place.position) && !metadata_put(metadata, *pair))
            return false;
    return place.count == 1 || split_set_keys(metadata, place, plan->tensors.count, &layout->arena);
}

bool layout_gather_metadata(struct layout *layout, const struct laid_file *file,
                            struct metadata *metadata)
{
    const struct plan *plan = layout->plan;
    if (layout->container->is_gguf)
        return gather_gguf_keys(layout, file, metadata);
    struct component component = component_at(plan->source, file->component);
    CLEANUP(metadata_free) struct metadata own = {0};
    if (*component.prefix && !component_take_entries(&own, &plan->metadata, component.prefix))
        return false;
    struct gathering gathering = {layout, file, component,
                                  *component.prefix ? &own : &plan->metadata, metadata};
    return gather_entries(&gathering) && add_format(&gathering);
}

bool layout_metadata(struct layout *layout, const struct laid_file *file, struct metadata *metadata)
{
    return layout_gather_metadata(layout, file, metadata) &&
           layout_drop_stale_hashes(layout, file, metadata);
}
