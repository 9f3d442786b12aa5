#include "format/torch/checkpoint.h"

#include "base/text.h"
#include "expr/strided.h"
#include "format/safetensors/header.h"
#include "format/torch/flatten.h"
#include "format/torch/latin1.h"
#include "format/torch/torch_file.h"
#include "format/torch/torch_tensor.h"

#define JOINED_ARCHIVES                                                                         \
    "it is several archives joined end to end, as torch.distributed.checkpoint writes them; "   \
    "`python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER model.pt` makes " \
    "one checkpoint of such a folder"

/* Tensors that share one record share no memory here, so their dimensions need a bound. */
enum { DIMENSION_LIMIT = 500000 };

struct reader {
    struct source *source;
    struct shard *shard;
    struct torch_file file;
    struct map names;
    uint64_t renamed, dimensions;
    VEC(struct expr *) texts; /* many names can share one, which is read once */
    struct map texts_by_offset;
};

static void reader_free(struct reader *reader)
{
    torch_file_free(&reader->file);
    map_free(&reader->names);
    free(reader->texts.items);
    map_free(&reader->texts_by_offset);
}

/* {"a.b": x, "a": {"b": y}} gives one name twice. Both tensors are kept. */
static const char *claim_name(struct reader *reader, const char *wanted)
{
    struct arena *arena = &reader->source->arena;
    const char *name = arena_strdup(arena, wanted);
    for (;;) {
        uint32_t twin;
        if (!name || !map_add(&reader->names, name, 0, &twin))
            return NULL;
        if (twin == NOT_FOUND)
            break;
        name = arena_printf(arena, "%s~%" PRIu64, wanted, ++reader->renamed);
    }
    if (str_eq(name, wanted))
        return name;
    if (!source_add_fault(reader->source, FAULT_WARNING,
                          "%s: two tensors get the name \"%.200s\"; the later one is "
                          "called \"%.220s\"",
                          reader->shard->name, wanted, name))
        return NULL;
    return name;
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

/* The tensor is not empty. Its elements are in `text`, or with NULL at its offset in the file. */
static bool place(struct reader *reader, struct tensor *tensor, const struct torch_tensor *view,
                  unsigned changes, struct expr *text)
{
    struct axis axes[AXIS_LIMIT];
    struct strided strided = {view->dtype, text ? 0 : tensor->offset, changes, view->rank,
                              view->axes};
    strided = strided_simplify(strided, axes);
    if (!text && strided_is_plain(&strided)) {
        tensor->start = tensor->offset;
        return true;
    }
    tensor->expr = model_own(&reader->source->model,
                             expr_strided(text ? text : reader->shard->bytes, &strided));
    return tensor->expr;
}

static bool place_in_storage(struct reader *reader, const struct torch_tensor *view,
                             struct tensor *tensor)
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
    return place(reader, tensor, view, changes, NULL);
}

/* A text that is damaged is remembered as NULL. */
static bool find_text(struct reader *reader, struct pickled_bytes bytes, struct expr **text)
{
    const char *key = arena_printf(&reader->file.heap.arena, "%" PRIu64, bytes.offset);
    uint32_t position;
    if (!key || !map_add(&reader->texts_by_offset, key, reader->texts.count, &position))
        return false;
    if (position != NOT_FOUND) {
        *text = reader->texts.items[position];
        return true;
    }
    *text = model_own(&reader->source->model,
                      expr_latin1(reader->shard->bytes, bytes.offset, bytes.size));
    if (!*text && last_error()->code != EINVAL)
        return false;
    return VEC_PUSH(&reader->texts, *text);
}

static bool place_in_pickle(struct reader *reader, const struct torch_tensor *view,
                            struct tensor *tensor)
{
    struct expr *text = NULL;
    uint64_t size = view->bytes.size;
    tensor->offset = view->bytes.offset;
    if (!tensor->size)
        return true;
    if (view->bytes.as_latin1) {
        if (!find_text(reader, view->bytes, &text))
            return false;
        size = text ? expr_size(text) : 0;
    }
    if (size != tensor->size) {
        tensor->lost = true;
        return source_add_fault(reader->source, FAULT_UNREPRESENTABLE,
                                "%s: tensor \"%.200s\" is damaged: its bytes do not fit its shape",
                                reader->shard->name, tensor->name);
    }
    unsigned changes = view->big_endian && view->dtype->bits > 8 ? STRIDED_SWAP : 0U;
    return place(reader, tensor, view, changes, text);
}

/* The last error gives the reason. Any other than EINVAL is a real failure, and stands. */
static bool leave_out(struct reader *reader, struct tensor *tensor)
{
    tensor->lost = true;
    if (last_error()->code != EINVAL)
        return false;
    return source_add_fault(reader->source, FAULT_UNREPRESENTABLE,
                            "%s: tensor \"%.200s\" cannot be represented: %s", reader->shard->name,
                            tensor->name, last_error()->message);
}

static bool take_tensor(void *context, const struct buf *name, struct value *value, bool late)
{
    struct reader *reader = context;
    struct source *source = reader->source;
    struct torch_tensor view = {0};
    struct tensor tensor = {.name = claim_name(reader, name->data),
                            .expr = reader->shard->bytes,
                            .shard = (uint32_t)(reader->shard - source->shards.items)};
    if (!tensor.name)
        return false;
    bool representable =
        check_name(name) && torch_read_tensor(value, &view) && set_spec(reader, &view, &tensor);
    reader->dimensions += view.rank;
    if (reader->dimensions > DIMENSION_LIMIT)
        return FAIL(EINVAL, "its tensors have more dimensions than the limit of %d in all",
                    DIMENSION_LIMIT);
    reader->shard->late &= late;
    tensor.late = late || view.in_pickle;
    bool ok;
    if (!representable)
        ok = leave_out(reader, &tensor);
    else if (view.in_pickle)
        ok = place_in_pickle(reader, &view, &tensor);
    else
        ok = place_in_storage(reader, &view, &tensor);
    return ok && VEC_PUSH(&source->model.tensors, tensor);
}

/* What the reader cannot account for may be weights, so it counts as lost. */
static bool tell_of_strays(struct reader *reader)
{
    const struct torch_file *file = &reader->file;
    const char *name = reader->shard->name;
    struct file_range stray = file->stray;
    VEC_EACH (entry, &file->unused_entries)
        if (!source_add_unread(reader->source, *entry,
                               "%s: its pickle does not use the zip entry %.200s; `unzip` gets it",
                               name, *entry))
            return false;
    if (!stray.size)
        return true;
    const char *range =
        arena_printf(&reader->file.heap.arena, "(%" PRIu64 " byte%s at offset %" PRIu64 " of %s)",
                     stray.size, plural(stray.size), stray.offset, name);
    const char *what =
        file->zip.is_joined
            ? "only its first part can be read: " JOINED_ARCHIVES
            : "it has bytes that are no part of the checkpoint; if files were joined, split them";
    return range && source_add_unread(reader->source, range, "%s: %s %s", name, what, range);
}

bool checkpoint_read(struct source *source, struct shard *shard, const char *key)
{
    CLEANUP(reader_free) struct reader reader = {source, shard};
    struct flattening job = {source, shard->name, key, take_tensor, &reader};
    shard->late = true;
    if (!torch_file_read(&reader.file, shard->file, (uint64_t)shard->status.st_size) ||
        !flatten(&job, &reader.file.heap, reader.file.root)) {
        if (reader.file.zip.is_joined && last_error()->code == EINVAL)
            error_set(EINVAL, JOINED_ARCHIVES);
        return FAIL_IN("cannot read %s as a PyTorch checkpoint", shard->file.path);
    }
    shard->is_zip = reader.file.is_zip;
    if (!tell_of_strays(&reader))
        return false;
    if (!ends_with(shard->name, SAFETENSORS_SUFFIX))
        return true;
    return source_add_fault(source, FAULT_WARNING,
                            "%s is a PyTorch checkpoint, whatever its name says, so safetensors "
                            "loaders refuse it; `stfs convert` writes the real thing",
                            shard->name);
}
