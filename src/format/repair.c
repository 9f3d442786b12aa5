#include "format/repair.h"

#include "base/hash.h"
#include "base/report.h"

bool repair_check_not_empty(const struct source *source)
{
    if (!source->model.lost.count && !source->fault_counts[FAULT_REPAIRABLE] &&
        !source->fault_counts[FAULT_DATA_MISSING] && !source->fault_counts[FAULT_UNREPRESENTABLE])
        return true;
    VEC_EACH (tensor, &source->model.tensors)
        if (tensor->size || !source->model.lost.count)
            return true;
    return FAIL(EINVAL, "%s has no complete tensor that stfs could save; %s", source->path,
                source->container->has_views && !source->fault_counts[FAULT_DATA_MISSING]
                    ? "load it in PyTorch, and save plain, dense tensors"
                    : "download it again");
}

/* The dtype that an unknown one is another spelling of, or NULL. */
static const struct dtype *meant_dtype(const struct tensor *tensor)
{
    if (tensor->spec.dtype->id != DTYPE_UNKNOWN)
        return NULL;
    struct spec meant = tensor->spec;
    meant.dtype = dtype_find_loosely(tensor->spec.dtype->name);
    uint64_t size;
    if (!meant.dtype || !spec_size(&meant, &size))
        return NULL;
    return size == tensor->size ? meant.dtype : NULL;
}

bool repair_spell_dtypes(struct source *source)
{
    VEC_EACH (tensor, &source->model.tensors) {
        const struct dtype *meant = meant_dtype(tensor);
        if (!meant)
            continue;
        if (!source_add_fault(source, FAULT_REPAIRABLE,
                              "tensor \"%.200s\" spells its dtype %.40s, which becomes %s",
                              tensor->name, tensor->spec.dtype->name, meant->name))
            return false;
        tensor->spec.dtype = meant;
        source->shards.items[tensor->shard].needs_new_header = true;
    }
    return true;
}

static bool may_be_a_future_dtype(const char *name)
{
    size_t regular = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return *name >= 'A' && !name[regular] && !dtype_find_loosely(name);
}

bool repair_check_dtypes(const struct source *source)
{
    VEC_EACH (tensor, &source->model.tensors) {
        const struct dtype *dtype = tensor->spec.dtype;
        if (dtype->id != DTYPE_UNKNOWN || may_be_a_future_dtype(dtype->name))
            continue;
        return FAIL(EINVAL, "no loader takes the dtype \"%.40s\" of tensor \"%.200s\"; %s",
                    dtype->name, tensor->name,
                    meant_dtype(tensor)
                        ? "`stfs convert -o repair` gives it its proper name"
                        : "`stfs unpack` the model, correct or remove the tensor, and `stfs pack`");
    }
    return true;
}

static bool write_index(const struct source *source, const char *path)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct access access;
    if (!source_access(source, &access))
        return false;
    if (!access_create_file(access, &file, path))
        return false;
    if (!file_write(file, source->index->text.data, source->index->text.length, 0))
        return false;
    return file_sync(file);
}

bool repair_create_index(const struct source *source)
{
    assert(source->index_origin == INDEX_MISSING);
    char name[PATH_MAX], temporary[PATH_MAX];
    if (!path_format(name, ".stfs-index-%016" PRIx64, random_u64()))
        return false;
    if (!path_sibling(temporary, source->path, name))
        return false;
    if (!write_index(source, temporary) || !io_rename_new(temporary, source->path)) {
        struct error cause = *last_error();
        if (!io_remove(temporary))
            notice_last_error();
        *last_error() = cause;
        return false;
    }
    if (!io_sync_parent(source->path))
        return false;
    notice("rebuilt %s", source->path);
    return true;
}
