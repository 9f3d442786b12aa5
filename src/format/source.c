#include "format/source.h"

#include "format/quant/dense.h"
#include "format/stored.h"
#include "format/torch/strided.h"

enum { FAULTS_KEPT_OF_A_KIND = 1000, NOTICES_KEPT = 100 };

int compare_tensor_places(const void *left, const void *right)
{
    const struct tensor *a = *(const struct tensor *const *)left;
    const struct tensor *b = *(const struct tensor *const *)right;
    return a->shard != b->shard ? compare_u64(a->shard, b->shard)
                                : compare_u64(a->offset, b->offset);
}

struct source *source_new(const char *path)
{
    AUTO_SOURCE struct source *source = mem_zeroed(1, sizeof *source);
    if (!source)
        return NULL;
    atomic_init(&source->references, 1);
    source->path = arena_strdup(&source->arena, path);
    return source->path ? source_ref(source) : NULL;
}

struct source *source_ref(struct source *source)
{
    atomic_fetch_add(&source->references, 1);
    return source;
}

static void close_files(struct source *source)
{
    VEC_EACH (component, &source->components)
        source_unref((struct source *)component->model);
    if (source->components.count)
        return;
    VEC_EACH (shard, &source->shards) {
        file_close(&shard->file);
        metadata_free(&shard->metadata);
    }
    windows_free(source->windows);
}

void source_unref(struct source *source)
{
    if (!source || atomic_fetch_sub(&source->references, 1) > 1)
        return;
    close_files(source);
    index_free(source->index);
    if (source_is_listed(source) || source->shards.count != 1) /* else it is that shard's */
        metadata_free(&source->metadata);
    metadata_free(&source->index_ties);
    map_free(&source->by_name);
    free(source->tensors.items);
    free(source->shards.items);
    free(source->faults.items);
    free(source->lost.items);
    free(source->notices.items);
    free(source->components.items);
    free(source->listed_folders.items);
    dense_free(source->dense);
    arena_free(&source->arena);
    free(source);
}

bool source_is_dequantised(const struct source *source)
{
    VEC_EACH (tensor, &source->tensors)
        if (tensor->group)
            return true;
    return false;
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
    if (!copy || !VEC_PUSH(&source->lost, copy))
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
    if (!source_is_listed(source) && !source->folder_was_named)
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
    if (tensor->group)
        return dense_read(tensor, data, size, offset);
    return stored_read(source, tensor, data, size, offset);
}

static bool read_placed(void *context, void *data, size_t size, uint64_t offset)
{
    const struct source_tensor *place = context;
    return source_read(place->source, place->tensor, data, size, offset);
}

struct tensor_reader source_reader(struct source_tensor *place)
{
    return (struct tensor_reader){&place->tensor->spec, {read_placed, place, place->tensor->size}};
}

bool source_looks_like_adapter(const struct source *source)
{
    VEC_EACH (tensor, &source->tensors)
        if (strstr(tensor->name, ".lora_"))
            return true;
    return false;
}
