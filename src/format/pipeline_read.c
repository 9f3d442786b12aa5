#include "format/pipeline_read.h"

#include "arch/config.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/locate/pipeline.h"
#include "format/locate/stranded_links.h"

static bool take_tensors(struct source *source, struct component component)
{
    VEC_EACH (shard, &component.source->shards) {
        struct shard copy = *shard;
        copy.name = arena_printf(&source->arena, "%s%s", component.prefix, shard->name);
        if (!copy.name || !VEC_PUSH(&source->shards, copy))
            return false;
    }
    VEC_EACH (tensor, &component.source->model.tensors) {
        if (!*tensor->name)
            return FAIL(EINVAL, "%s has a tensor without a name; open that model by itself",
                        component.source->path);
        struct tensor copy = *tensor;
        copy.name = arena_printf(&source->arena, "%s%s", component.prefix, tensor->name);
        copy.shard += component.first_shard;
        if (!copy.name || !model_add(&source->model, copy))
            return false;
    }
    VEC_EACH (pair, &component.source->model.metadata.pairs)
        if (!component_set_entry(&source->model.metadata, component.prefix, *pair, &source->arena))
            return false;
    return true;
}

static bool take_findings(struct source *source, struct component component, const char *name)
{
    const struct source *model = component.source;
    size_t before[FAULT_KINDS];
    memcpy(before, source->fault_counts, sizeof before);
    VEC_EACH (fault, &model->faults)
        if (!source_add_fault(source, fault->kind, "%s: %s", name, fault->message))
            return false;
    /* A component lists only its first faults. */
    for (size_t kind = 0; kind < FAULT_KINDS; kind++)
        source->fault_counts[kind] = before[kind] + model->fault_counts[kind];
    VEC_EACH (text, &model->notices)
        if (!source_add_notice(source, "%s: %s", name, *text))
            return false;
    VEC_EACH (lost, &model->model.lost) {
        const char *whole = arena_printf(&source->arena, "%s%s", component.prefix, *lost);
        if (!whole || !VEC_PUSH(&source->model.lost, whole))
            return false;
    }
    return true;
}

static bool add_component(struct source *source, const char *name, const char *path,
                          struct source_options options, source_opener *open_component)
{
    const char *prefix = arena_printf(&source->arena, "%s/", name);
    if (!prefix || !VEC_RESERVE(&source->components, 1) ||
        !VEC_PUSH(&source->model.prefixes, prefix))
        return false;
    const struct source *model = open_component(path, options);
    if (!model)
        return false;
    struct component component = {prefix, model, (uint32_t)source->shards.count};
    source->components.items[source->components.count++] = component;
    source->is_dequantised |= model->is_dequantised;
    if (container_is_written(source->container))
        source->container = model->container;
    return take_tensors(source, component) && take_findings(source, component, name);
}

static bool read_component(struct source *source, const char *name, struct source_options options,
                           source_opener *open_component)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (!path_sibling(folder, source->path, name))
        return false;
    if (!path_is_folder(folder))
        return source_add_notice(source, PIPELINE_INDEX " lists %s, which has no folder", name);
    const char *kept = arena_strdup(&source->arena, name);
    if (!kept || !VEC_PUSH(&source->listed_folders, kept))
        return false;
    if (!check_no_stranded_links(folder) || !locate_component(path, folder, options.variant))
        return false;
    if (*path)
        return add_component(source, name, path, options, open_component);
    /* Tokenizers and schedulers give their settings other names. */
    if (!path_join(path, folder, CONFIG_FILE))
        return false;
    if (!path_exists(path))
        return true;
    return source_add_fault(source, FAULT_WARNING,
                            "%s has a config but no weights; download them, or the pipeline will "
                            "not load",
                            name);
}

bool pipeline_read(struct source *source, struct source_options options,
                   source_opener *open_component)
{
    CLEANUP(listing_free) struct listing components = {0};
    if (stat(source->path, &source->index_status) != 0)
        return FAIL_ERRNO("cannot open %s", source->path);
    if (!pipeline_list(source->path, &components))
        return false;
    VEC_EACH (name, &components.names)
        if (!read_component(source, *name, options, open_component))
            return false;
    struct stat now;
    if (stat(source->path, &now) != 0 || !same_size_and_mtime(&now, &source->index_status))
        return FAIL(ESTALE, "%s was changed by another program", source->path);
    if (source->components.count)
        return true;
    return FAIL(EINVAL,
                "%s lists no component that has weights; download them, or name the file of a "
                "model",
                source->path);
}
