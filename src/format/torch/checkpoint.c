#include "format/torch/checkpoint.h"

#include "base/text.h"
#include "format/safetensors.h"
#include "format/torch/flatten.h"
#include "format/torch/strided.h"
#include "format/torch/torch_file.h"
#include "format/torch/torch_tensor.h"

/* Tensors that share one record share no memory here, so their dimensions need a bound. */
enum { DIMENSION_LIMIT = 500000 };

struct reader {
    struct source *source;
    struct shard *shard;
    struct torch_file file;
    struct map names;
    uint64_t renamed, dimensions;
};

static void reader_free(struct reader *reader)
{
    torch_file_free(&reader->file);
    map_free(&reader->names);
}

/* {"a.b": x, "a": {"b": y}} gives one name twice. Both tensors are kept. */
static const char *claim_name(struct reader *reader, const char *wanted)
{
    struct arena *arena = &reader->source->arena;
    const char *name = arena_strdup(arena, wanted);
    bool renamed = false;
    for (uint32_t twin; name; renamed = true) {
        if (!map_add(&reader->names, name, 0, &twin))
            return NULL;
        if (twin == NOT_FOUND)
            break;
        name = arena_printf(arena, "%s~%" PRIu64, wanted, ++reader->renamed);
    }
    bool ok = name && (!renamed ||
                       source_add_fault(reader->source, FAULT_WARNING,
                                        "%s: two tensors get the name \"%.200s\"; the later one is "
                                        "called \"%.220s\"",
                                        reader->shard->name, wanted, name));
    return ok ? name : NULL;
}

static bool check_name(const struct buf *name)
{
    if (strlen(name->data) != name->length || !utf8_valid(name->data))
        return FAIL(EINVAL, "its name holds NUL or is not UTF-8");
    return !str_eq(name->data, METADATA_KEY) || FAIL(EINVAL, "safetensors reserves its name");
}

static bool set_spec(struct reader *reader, const struct torch_tensor *view, struct tensor *tensor)
{
    uint64_t *shape = arena_alloc(&reader->source->arena, view->rank * sizeof *shape);
    if (!shape)
        return false;
    for (size_t i = 0; i < view->rank; i++)
        shape[i] = view->axes[i].count;
    if (view->dtype->id == DTYPE_F4) {
        if (!view->rank)
            return FAIL(EINVAL, "it is a pair of F4 values without a dimension");
        shape[view->rank - 1] *= 2;
    }
    tensor->spec = (struct spec){view->dtype, shape, view->rank};
    return spec_size(&tensor->spec, &tensor->size);
}

/* Where in its storage the last element ends. Saturates. */
static uint64_t end_of(const struct torch_tensor *view)
{
    uint64_t end, extent;
    bool fits = add_u64(view->storage.start, view->offset, &end) &&
                add_u64(end, dtype_alignment(view->dtype), &end);
    for (const struct axis *axis = view->axes; fits && axis < view->axes + view->rank; axis++)
        fits = mul_u64(axis->count - 1, axis->stride, &extent) && add_u64(end, extent, &end);
    return fits ? end : UINT64_MAX;
}

static bool place(struct reader *reader, const struct torch_tensor *view, struct tensor *tensor)
{
    struct stored_bytes bytes = torch_file_find(&reader->file, view->storage.key);
    tensor->offset = bytes.offset;
    if (!tensor->size)
        return true;
    uint64_t end = end_of(view), stored = min_u64(view->storage.end, bytes.size);
    if (end > stored) {
        tensor->lost = true;
        return source_add_fault(reader->source, FAULT_DATA_MISSING,
                                "%s: tensor \"%.200s\" reaches past the end of its storage%s: "
                                "%" PRIu64 " bytes are missing",
                                reader->shard->name, tensor->name,
                                stored < view->storage.end ? ", which is truncated" : "",
                                end - stored);
    }
    tensor->offset += view->storage.start + view->offset;
    unsigned changes = (reader->file.big_endian && view->dtype->bits > 8 ? STRIDED_SWAP : 0U) |
                       (view->negated ? STRIDED_NEGATE : 0U) |
                       (view->conjugated ? STRIDED_CONJUGATE : 0U);
    return strided_describe(reader->source, tensor, view->axes, view->rank, changes);
}

/* For the reason in the last error. */
static bool leave_out(struct reader *reader, struct tensor *tensor)
{
    tensor->lost = true;
    return last_error()->code == EINVAL &&
           source_add_fault(reader->source, FAULT_UNREPRESENTABLE,
                            "%s: tensor \"%.200s\" cannot be represented: %s", reader->shard->name,
                            tensor->name, last_error()->message);
}

static bool take_tensor(void *context, const struct buf *name, struct value *value)
{
    struct reader *reader = context;
    struct source *source = reader->source;
    struct torch_tensor view = {0};
    struct tensor tensor = {.name = claim_name(reader, name->data),
                            .shard = (uint32_t)(reader->shard - source->shards.items)};
    if (!tensor.name)
        return false;
    bool representable =
        check_name(name) && torch_read_tensor(value, &view) && set_spec(reader, &view, &tensor);
    if ((reader->dimensions += view.rank) > DIMENSION_LIMIT)
        return FAIL(EINVAL, "its tensors have more dimensions than the limit of %d in all",
                    DIMENSION_LIMIT);
    return (representable ? place(reader, &view, &tensor) : leave_out(reader, &tensor)) &&
           VEC_PUSH(&source->tensors, tensor);
}

bool checkpoint_read(struct source *source, struct shard *shard, const char *key)
{
    CLEANUP(reader_free) struct reader reader = {source, shard};
    struct flattening job = {source, shard->name, key, take_tensor, &reader};
    source->is_checkpoint = true;
    if (!torch_file_read(&reader.file, shard->file, (uint64_t)shard->status.st_size) ||
        !flatten(&job, &reader.file.heap, reader.file.root))
        return FAIL_IN("cannot read %s as a PyTorch checkpoint", shard->file.path);
    return !ends_with(shard->name, SAFETENSORS_SUFFIX) ||
           source_add_fault(source, FAULT_WARNING,
                            "%s is a PyTorch checkpoint, whatever its name says, so safetensors "
                            "loaders refuse it; `stfs convert` writes the real thing",
                            shard->name);
}
