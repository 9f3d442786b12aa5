#include "layout/hashes.h"

#include "format/component.h"
#include "model/content_hash.h"

enum { NOTICES_MAX = 20 };

static bool changes_tensors_of(const struct plan *plan, const char *prefix)
{
    VEC_EACH (tensor, &plan->tensors) {
        bool is_changed = !tensor->was || planned_is_renamed(tensor) || planned_is_modified(tensor);
        if (is_changed && (starts_with(tensor->name, prefix) ||
                           (tensor->was && starts_with(tensor->was->name, prefix))))
            return true;
    }
    VEC_EACH (name, &plan->removed)
        if (starts_with(*name, prefix))
            return true;
    return false;
}

/* The files come component by component, and each may ask. */
static bool has_changed(struct layout *layout, struct component component)
{
    if (layout->searched != component.source) {
        layout->searched = component.source;
        layout->has_changed = component.source->model.lost.count ||
                              changes_tensors_of(layout->plan, component.prefix);
    }
    return layout->has_changed;
}

/* One that the user has typed is taken as computed for the new tensors. */
static bool is_sources_hash(const struct layout *layout, struct component component,
                            struct pair entry)
{
    char key[PATH_MAX];
    if (!is_content_hash(entry))
        return false;
    const char *old = metadata_get(&component.source->model.metadata, entry.key);
    if (old)
        return str_eq(old, entry.value);
    /* What the plan lacks comes from a shard that has it by itself. */
    return path_format(key, "%s%s", component.prefix, entry.key) &&
           !metadata_get(&layout->plan->metadata, key);
}

static bool has_sources_hash(const struct layout *layout, struct component component,
                             const struct metadata *metadata)
{
    VEC_EACH (pair, &metadata->pairs)
        if (is_sources_hash(layout, component, *pair))
            return true;
    return false;
}

static bool tell(struct layout *layout, const struct laid_file *file, const char *key)
{
    if (layout->notices.count >= NOTICES_MAX)
        return true;
    const char *text = arena_printf(
        &layout->arena,
        "%s: the hash \"%.200s\" described the tensors as they were, so it is left out", file->name,
        key);
    return text && VEC_PUSH(&layout->notices, text);
}

bool layout_drop_stale_hashes(struct layout *layout, const struct laid_file *file,
                              struct metadata *metadata)
{
    struct component component = component_at(layout->plan->source, file->component);
    if (!has_sources_hash(layout, component, metadata))
        return true;
    /* A hash that every shard has is one of the whole model. */
    bool model_has_changed = !file->has_same_tensors || has_changed(layout, component);
    struct metadata kept = {0};
    bool ok = true;
    VEC_EACH (pair, &metadata->pairs) {
        bool is_outdated = metadata_get(&component.source->model.metadata, pair->key)
                               ? model_has_changed
                               : !file->has_same_tensors;
        if (is_outdated && is_sources_hash(layout, component, *pair))
            ok = ok && tell(layout, file, pair->key);
        else
            ok = ok && metadata_put(&kept, *pair);
    }
    metadata_free(metadata);
    *metadata = kept;
    return ok;
}
