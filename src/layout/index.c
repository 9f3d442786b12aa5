#include "layout/index.h"

/* The one that the new index takes after, or NULL. */
static const struct index *old_index(const struct source *own)
{
    return source_is_writable(own) ? own->index : NULL;
}

static bool add_rows(struct index_update *update, const struct laid_file *file, const char *name,
                     size_t prefix)
{
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
        struct index_row row = {at->tensor->name + prefix, name + prefix,
                                at->anchor ? at->anchor->name + prefix : NULL};
        if (!index_add_row(update, row, at->tensor->spec, at->tensor->size))
            return false;
    }
    return true;
}

bool layout_write_index(const struct layout *layout, const struct laid_index *index,
                        const char *const *names, struct buf *out)
{
    struct component component = component_at(layout->plan->source, index->component);
    const struct source *own = component.source;
    CLEANUP(metadata_free) struct metadata entries = {0};
    AUTO_FREE struct index_row *rows = mem_zeroed(layout->placed.count, sizeof *rows);
    struct index_update update = {rows,
                                  .recount = own->index_origin != INDEX_READ || own->is_dequantised,
                                  .ties_before = &own->index_ties, .ties_after = &entries};
    if (!rows)
        return false;
    if (own->index_ties.pairs.count &&
        !component_take_entries(&entries, &layout->plan->metadata, component.prefix))
        return false;
    VEC_EACH (file, &layout->files) {
        const char *name = names ? names[file - layout->files.items] : file->name;
        if (file->component == index->component &&
            !add_rows(&update, file, name, strlen(component.prefix)))
            return false;
    }
    VEC_EACH (tensor, &own->model.tensors)
        if (!add_to_total(&update.parameters_before, count_parameters(&tensor->spec)))
            return false;
    return index_write(out, old_index(own), update);
}

static bool keeps_its_row(const struct planned *tensor)
{
    return tensor->was && !planned_is_renamed(tensor) && tensor->size == tensor->was->size &&
           count_parameters(tensor->spec) == count_parameters(&tensor->was->spec);
}

static bool is_affected(const struct layout *layout, const struct laid_index *index,
                        const struct source *own)
{
    size_t count = 0;
    VEC_EACH (file, &layout->files) {
        if (file->component != index->component)
            continue;
        if (!file->shard)
            return true;
        for (size_t i = 0; i < file->count; i++)
            if (!keeps_its_row(file->tensors[i].tensor))
                return true;
        count += file->count;
    }
    if (own->index_ties.pairs.count && layout->plan->metadata_changed)
        return true;
    return count != own->model.tensors.count || own->index_damaged || own->model.lost.count;
}

bool layout_index(const struct layout *layout, struct laid_index *index)
{
    const struct source *own = component_at(layout->plan->source, index->component).source;
    const struct index *old = old_index(own);
    if (old && !is_affected(layout, index, own))
        buf_add(&index->text, old->text.data, old->text.length);
    else if (!layout_write_index(layout, index, NULL, &index->text))
        return false;
    if (!buf_ok(&index->text))
        return false;
    index->changed = !old || !str_eq(old->text.data, index->text.data);
    if (index->text.length <= INDEX_LIMIT)
        return true;
    return FAIL(EINVAL,
                "the index would be over the limit of %" PRIu64
                " bytes; remove tensors, or give them shorter names",
                INDEX_LIMIT);
}
