#include "layout/model.h"

#include "layout/file.h"
#include "layout/metadata.h"

static bool add_tensors(struct model *model, const struct layout *layout,
                        const struct laid_file *file)
{
    AUTO_FREE struct placed *listed = layout_header_order(layout, file);
    for (size_t i = 0; listed && i < file->count; i++)
        if (!model_add(model, planned_tensor(listed[i].tensor)))
            return false;
    return listed;
}

/* Leaves in `common` only the entries that the file has too. */
static bool narrow_metadata(struct metadata *common, struct layout *layout,
                            const struct laid_file *file)
{
    CLEANUP(metadata_free) struct metadata own = {0};
    CLEANUP(metadata_free) struct metadata before = *common;
    *common = (struct metadata){0};
    if (!layout_metadata(layout, file, &own))
        return false;
    VEC_EACH (pair, &before.pairs)
        if (metadata_has(&own, *pair) && !metadata_put(common, *pair))
            return false;
    return true;
}

static bool add_component(struct model *model, struct layout *layout, uint32_t position)
{
    struct component component = component_at(layout->plan->source, position);
    CLEANUP(metadata_free) struct metadata common = {0};
    size_t files = 0;
    VEC_EACH (file, &layout->files) {
        if (file->component != position || !layout_keeps(file))
            continue;
        if (!add_tensors(model, layout, file) ||
            !(files++ ? narrow_metadata(&common, layout, file)
                      : layout_metadata(layout, file, &common)))
            return false;
    }
    /* The files of a split set share none of the model's keys. */
    const struct metadata *own = layout_is_split(layout) ? &layout->plan->metadata : &common;
    VEC_EACH (pair, &own->pairs)
        if (!component_set_entry(&model->metadata, component.prefix, *pair, &model->arena))
            return false;
    return !files || !*component.prefix || VEC_PUSH(&model->prefixes, component.prefix);
}

bool layout_model(struct model *model, struct layout *layout)
{
    const struct plan *plan = layout->plan;
    model->path = plan->source->path;
    for (uint32_t i = 0; i < component_count(plan->source); i++)
        if (!add_component(model, layout, i))
            return false;
    /* An index may be all that notes a tie. */
    VEC_EACH (tie, &plan->ties.pairs)
        if (!metadata_put(&model->metadata, *tie))
            return false;
    return true;
}
