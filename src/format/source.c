#include "format/source.h"

#include "format/shard.h"

enum { FAULTS_KEPT_OF_A_KIND = 1000, NOTICES_KEPT = 100 };

struct source *source_ref(struct source *source)
{
    atomic_fetch_add(&source->references, 1);
    return source;
}

void source_unref(struct source *source)
{
    if (!source || atomic_fetch_sub(&source->references, 1) > 1)
        return;
    VEC_EACH (component, &source->components)
        source_unref((struct source *)component->source);
    /* A pipeline's shards are its components', and a lone shard lends the model its metadata. */
    VEC_EACH (shard, &source->shards)
        if (!source->components.count &&
            shard->metadata.pairs.items != source->model.metadata.pairs.items)
            metadata_free(&shard->metadata);
    model_free(&source->model);
    index_free(source->index);
    metadata_free(&source->index_ties);
    free(source->shards.items);
    free(source->without_data.items);
    free(source->faults.items);
    free(source->notices.items);
    free(source->components.items);
    free(source->listed_folders.items);
    arena_free(&source->arena);
    free(source);
}

VPRINTF(3)
static bool add_fault(struct source *source, enum fault_kind kind, const char *format, va_list args)
{
    if (source->fault_counts[kind]++ >= FAULTS_KEPT_OF_A_KIND)
        return true;
    const char *message = arena_vprintf(&source->arena, format, args);
    return message && VEC_PUSH(&source->faults, (struct fault){kind, message});
}

bool source_add_fault(struct source *source, enum fault_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    bool ok = add_fault(source, kind, format, args);
    va_end(args);
    return ok;
}

bool source_add_unread(struct source *source, const char *name, const char *format, ...)
{
    const char *copy = arena_printf(&source->arena, "%.300s", name);
    if (!copy || !VEC_PUSH(&source->model.lost, copy))
        return false;
    va_list args;
    va_start(args, format);
    bool ok = add_fault(source, FAULT_UNREPRESENTABLE, format, args);
    va_end(args);
    return ok;
}

bool source_add_notice(struct source *source, const char *format, ...)
{
    if (source->notices.count > NOTICES_KEPT)
        return true;
    if (source->notices.count == NOTICES_KEPT)
        return VEC_PUSH(&source->notices, "and more is left out than these notices list");
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(&source->arena, format, args);
    va_end(args);
    return message && VEC_PUSH(&source->notices, message);
}

static bool narrow_by_folders(const struct source *source, struct access *access)
{
    char folder[PATH_MAX], previous[PATH_MAX];
    path_folder(previous, source->path);
    if (!access_narrow_by_path(access, previous))
        return false;
    VEC_EACH (shard, &source->shards) {
        if (shard->file.fd < 0)
            continue;
        path_folder(folder, shard->file.path);
        if (str_eq(folder, previous))
            continue;
        if (!access_narrow_by_path(access, folder) || !path_copy(previous, folder))
            return false;
    }
    return true;
}

bool source_access(const struct source *source, struct access *access)
{
    *access = ACCESS_FOR_ALL;
    access->mode &= ~source->denied;
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !access_narrow(access, shard->file))
            return false;
    if (!source_has_parts(source) && !source->folder_was_named)
        return true;
    if (narrow_by_folders(source, access))
        return true;
    /* The open files can still be saved when their folder is gone, but only for their owner. */
    access->mode &= S_IRWXU;
    return last_error()->code == ENOENT;
}

bool source_read(const struct source *source, const struct tensor *tensor, void *data, size_t size,
                 uint64_t offset)
{
    return tensor_read(tensor, data, size, offset) &&
           (tensor_lies_in_file(tensor) ||
            shard_check_intact(&source->shards.items[tensor->shard]));
}

bool source_looks_like_adapter(const struct source *source)
{
    VEC_EACH (tensor, &source->model.tensors)
        if (strstr(tensor->name, ".lora_"))
            return true;
    return false;
}
