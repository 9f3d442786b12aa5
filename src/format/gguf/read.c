#include "format/gguf/gguf.h"

#include "base/byte_order.h"
#include "format/commit_mark.h"
#include "format/gguf/cursor.h"

/* Records a fault that a rewrite of the file cures. */
#define DAMAGE(reader, format, ...)                                                             \
    ((reader)->shard->needs_new_header = true,                                                  \
     source_add_fault((reader)->source, FAULT_REPAIRABLE, "%s: " format, (reader)->shard->name, \
                      __VA_ARGS__))

/* The fewest bytes of a key and of a tensor's record. ggml takes four axes, and gguf-py any. */
enum { LEAST_PAIR = 8 + 4 + 1, LEAST_RECORD = 8 + 4 + 4 + 8, RANK_LIMIT = 64 };

struct reader {
    struct source *source;
    struct shard *shard;
    struct gguf_cursor cursor;
    size_t first; /* the position of this shard's first tensor */
    uint64_t alignment;
};

static bool read_version(struct reader *reader)
{
    uint64_t prefix;
    struct commit_mark mark;
    if (!gguf_take_number(&reader->cursor, COMMIT_MARK_SIZE, &prefix))
        return false;
    if (commit_mark_decode(prefix, &mark)) {
        if (!commit_mark_judge(reader->source, reader->shard))
            return false;
        prefix = commit_mark_covered(mark);
    }
    uint32_t version = reader->shard->version = (uint32_t)(prefix >> 32);
    if (version >= GGUF_FIRST_VERSION && version <= GGUF_LAST_VERSION)
        return true;
    if (version && !(version & 0xFFFFFF))
        return FAIL(EINVAL,
                    "%s is a big-endian GGUF file, which stfs does not read; turn it with "
                    "`gguf-convert-endian FILE little`",
                    reader->shard->file.path);
    return FAIL(EINVAL, "%s is a GGUF file of version %" PRIu32 ", and stfs reads 2 and 3; %s",
                reader->shard->file.path, version,
                version == 1 ? "convert the model again"
                             : "it may be damaged, or need a newer stfs");
}

/* What the file holds can be kept, but ggml does not open it. */
static bool note_refusal(struct reader *reader)
{
    return source_add_fault(reader->source, FAULT_WARNING, "%s: %s", reader->shard->name,
                            last_error()->message);
}

static bool is_padding(const struct pair *pair)
{
    return str_eq(pair->key, GGUF_PADDING_KEY) && pair->type == METADATA_TEXT &&
           !pair->value[strspn(pair->value, " ")];
}

static bool read_pair(struct reader *reader)
{
    struct metadata *metadata = &reader->shard->metadata;
    struct pair pair;
    if (!gguf_take_pair(&reader->cursor, &pair, &reader->source->arena))
        return false;
    if (is_padding(&pair))
        return true;
    if (metadata_has(metadata, pair))
        return DAMAGE(reader, "the header has the key \"%.200s\" twice, with one value", pair.key);
    if (metadata_find(metadata, pair.key))
        return FAIL(EINVAL,
                    "the header has two values for the key \"%.200s\", and stfs will not guess "
                    "which is meant",
                    pair.key);
    return (gguf_check_key(&pair) || note_refusal(reader)) && metadata_put(metadata, pair);
}

static bool read_spec(struct reader *reader, struct spec *spec)
{
    struct arena *arena = &reader->source->arena;
    uint64_t rank, number;
    if (!gguf_take_number(&reader->cursor, 4, &rank))
        return false;
    if (rank > RANK_LIMIT)
        return FAIL(EINVAL, "it claims %" PRIu64 " axes", rank);
    uint64_t *shape = arena_alloc(arena, (size_t)(rank + 1) * sizeof *shape);
    for (size_t axis = (size_t)rank; shape && axis--;)
        if (!gguf_take_number(&reader->cursor, 8, &shape[axis]))
            return false;
    if (!shape || !gguf_take_number(&reader->cursor, 4, &number))
        return false;
    *spec = (struct spec){dtype_of_ggml((uint32_t)number), shape, (size_t)rank};
    if (spec->dtype)
        return true;
    const char *name = arena_printf(arena, GGUF_UNKNOWN_DTYPE "%" PRIu64, number);
    return name && (spec->dtype = dtype_unknown(name, arena));
}

/* As yet its offset counts from the start of the data. */
static bool read_record(struct reader *reader, struct tensor *tensor)
{
    if (!read_spec(reader, &tensor->spec) || !gguf_take_number(&reader->cursor, 8, &tensor->offset))
        return false;
    if (tensor->spec.dtype->id != DTYPE_UNKNOWN && !spec_size(&tensor->spec, &tensor->size))
        return false;
    if (tensor->offset > INT64_MAX / 4 || tensor->size > INT64_MAX / 4)
        return FAIL(EINVAL, "its %" PRIu64 " bytes at %" PRIu64 " are no range of a file",
                    tensor->size, tensor->offset);
    return true;
}

static bool read_tensor(struct reader *reader)
{
    struct source *source = reader->source;
    struct tensor tensor = {gguf_take_name(&reader->cursor, &source->arena),
                            .expr = reader->shard->bytes,
                            .shard = (uint32_t)(reader->shard - source->shards.items)};
    if (!tensor.name)
        return false;
    if (!read_record(reader, &tensor))
        return FAIL_IN("tensor \"%.200s\"", tensor.name);
    if (str_eq(tensor.name, METADATA_KEY))
        return FAIL(EINVAL,
                    "a tensor has the name " METADATA_KEY ", which stfs needs for the keys");
    if (map_get(&source->model.by_name, tensor.name) != NOT_FOUND)
        return FAIL(
            EINVAL,
            "duplicate name: the tensor \"%.200s\" is listed twice, and stfs will not guess "
            "which is meant",
            tensor.name);
    if (!gguf_check_tensor(tensor.name, &tensor.spec)) {
        error_prefix("tensor \"%.200s\"", tensor.name);
        if (!note_refusal(reader))
            return false;
    }
    if (tensor.spec.dtype->id == DTYPE_UNKNOWN &&
        !source_add_fault(source, FAULT_WARNING,
                          "%s: tensor \"%.200s\" has the unknown dtype %s; its bytes are kept as "
                          "they are",
                          reader->shard->name, tensor.name, tensor.spec.dtype->name))
        return false;
    return model_add(&source->model, tensor);
}

static uint64_t padded(const struct reader *reader, uint64_t size)
{
    return div_round_up(size, reader->alignment) * reader->alignment;
}

static bool read_header(struct reader *reader)
{
    struct gguf_cursor *cursor = &reader->cursor;
    uint64_t tensors, keys;
    if (!gguf_take_number(cursor, 8, &tensors) || !gguf_take_number(cursor, 8, &keys) ||
        !gguf_expect(cursor, tensors, LEAST_RECORD) || !gguf_expect(cursor, keys, LEAST_PAIR))
        return false;
    while (keys--)
        if (!read_pair(reader))
            return false;
    if (!gguf_alignment(&reader->shard->metadata, &reader->alignment))
        return false;
    for (uint64_t i = 0; i < tensors; i++)
        if (!read_tensor(reader))
            return false;
    /* Writers leave the padding out of a file that has only keys. */
    reader->shard->data_start = padded(reader, cursor->position);
    if (!tensors)
        reader->shard->data_start = min_u64(reader->shard->data_start, cursor->file_size);
    return gguf_expect(cursor, 0, 0);
}

/* Only the next tensor tells where one of an unknown dtype ends, so that keeps its padding. */
static bool measure_unknown(struct reader *reader, struct tensor *tensor, uint64_t next)
{
    if (next <= tensor->offset)
        return FAIL(EINVAL, "the size of tensor \"%.200s\" cannot be told, as its dtype is unknown",
                    tensor->name);
    tensor->size = next - tensor->offset;
    return true;
}

/* ggml wants each tensor right behind the one that the header lists before it. */
static bool place_tensors(struct reader *reader)
{
    struct source *source = reader->source;
    uint64_t data_start = reader->shard->data_start, size = reader->cursor.file_size;
    uint64_t expected = data_start, covered = data_start;
    size_t count = source->model.tensors.count, lost = 0;
    bool has_unknown = false, is_tiled = true;
    for (size_t i = reader->first; i < count; i++) {
        struct tensor *tensor = &source->model.tensors.items[i];
        tensor->start = tensor->offset += data_start;
        has_unknown |= tensor->spec.dtype->id == DTYPE_UNKNOWN;
        if (tensor->spec.dtype->id == DTYPE_UNKNOWN &&
            !measure_unknown(reader, tensor, i + 1 < count ? data_start + tensor[1].offset : size))
            return false;
        is_tiled &= tensor->offset == expected;
        if (tensor->offset != expected &&
            !DAMAGE(reader,
                    "tensor \"%.200s\" starts at byte %" PRIu64 ", and ggml wants it at %" PRIu64,
                    tensor->name, tensor->offset, expected))
            return false;
        expected = tensor->offset + padded(reader, tensor->size);
        covered = max_u64(covered, expected);
        tensor->lost = tensor->size && tensor->offset + tensor->size > size;
        lost += tensor->lost;
    }
    if (has_unknown && !is_tiled)
        return FAIL(EINVAL, "its tensors are out of order, and some have an unknown dtype");
    if (lost)
        return source_add_fault(source, FAULT_DATA_MISSING,
                                "%s is truncated: %" PRIu64 " of its %" PRIu64
                                " bytes are missing, which cuts off %zu of %zu tensors",
                                reader->shard->name, covered - size, covered, lost,
                                count - reader->first);
    return covered >= size || DAMAGE(reader, "%" PRIu64 " trailing byte%s after the last tensor",
                                     size - covered, plural(size - covered));
}

static bool read_file(struct reader *reader)
{
    if (reader->cursor.file_size < COMMIT_MARK_SIZE)
        return FAIL(EINVAL, "%s is truncated inside its header; download it again",
                    reader->shard->file.path);
    if (!read_version(reader))
        return false;
    if (read_header(reader) && place_tensors(reader))
        return true;
    if (last_error()->code == EINVAL)
        error_append("download it again, or have its writer save it again");
    return FAIL_IN("%s", reader->shard->file.path);
}

bool gguf_read(struct source *source, struct shard *shard, const struct source_options *options)
{
    struct reader reader = {
        source, shard, {shard->file, (uint64_t)shard->status.st_size}, source->model.tensors.count};
    bool ok = read_file(&reader);
    free(reader.cursor.window);
    return ok;
}
