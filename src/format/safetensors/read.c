#include "format/safetensors/header.h"

#include "base/byte_order.h"
#include "base/text.h"
#include "format/commit_mark.h"
#include "format/safetensors/entry.h"
#include "format/twins.h"

/* Records a fault that a rewrite of the file cures. */
#define DAMAGE(reader, format, ...)                                                             \
    ((reader)->shard->needs_new_header = true,                                                  \
     source_add_fault((reader)->source, FAULT_REPAIRABLE, "%s: " format, (reader)->shard->name, \
                      __VA_ARGS__))

struct reader {
    struct source *source;
    struct shard *shard;
    size_t first;      /* the position of this shard's first tensor */
    struct map *names; /* of this shard */
    uint64_t twin_budget;
    struct recent_shapes shapes;
};

static bool read_metadata(struct reader *reader, struct json *json)
{
    struct shard *shard = reader->shard;
    if (shard->has_metadata && !DAMAGE(reader, "the header has %s twice", METADATA_KEY))
        return false;
    shard->has_metadata = true;
    shard->metadata_position = reader->source->model.tensors.count - reader->first;
    if (json_peek(json) == 'n')
        return json_skip(json, NULL);
    AUTO_VEC string_list converted = {0};
    if (!metadata_read(&shard->metadata, json, &reader->source->arena, &converted))
        return FAIL_IN(METADATA_KEY);
    VEC_EACH (key, &converted)
        if (!DAMAGE(reader, "the metadata value of \"%.200s\" is not a string: %.100s", *key,
                    metadata_get(&shard->metadata, *key)))
            return false;
    return true;
}

static bool check_size(struct reader *reader, const char *name, const struct entry *entry)
{
    if (entry->end < entry->begin || entry->end > INT64_MAX - SALVAGE_LIMIT - HEADER_PREFIX)
        return FAIL(EINVAL, "data_offsets [%" PRIu64 ", %" PRIu64 "] are no range of a file",
                    entry->begin, entry->end);
    if (entry->spec.dtype->id == DTYPE_UNKNOWN)
        return source_add_fault(reader->source, FAULT_WARNING,
                                "%s: tensor \"%.200s\" has the unknown dtype %.40s; its bytes are "
                                "kept as they are",
                                reader->shard->name, name, entry->spec.dtype->name);
    uint64_t size;
    if (!spec_size(&entry->spec, &size))
        return false;
    if (size != entry->end - entry->begin)
        return FAIL(EINVAL, "%s takes %" PRIu64 " bytes, but its data_offsets span %" PRIu64,
                    spec_label(&entry->spec).text, size, entry->end - entry->begin);
    return true;
}

/* Whether a later member has this key too, which explains a first one that makes no sense. */
static bool comes_again(struct json json, struct json_span name)
{
    struct error cause = *last_error();
    bool found = false;
    for (struct json_span key; !found && json_member(&json, &key) && json_skip(&json, NULL);)
        found = key.length == name.length && memcmp(key.at, name.at, key.length) == 0;
    *last_error() = cause;
    return found;
}

static bool fail_as_duplicate(const char *name)
{
    return FAIL(EINVAL,
                "duplicate name: the header lists the tensor \"%.200s\" twice, and stfs will not "
                "guess which is meant",
                name);
}

static bool drop_twin(struct reader *reader, const struct tensor *first, const struct tensor *twin)
{
    bool identical;
    if (!twins_are_identical(reader->source, first, twin, &reader->twin_budget, &identical))
        return false;
    if (!identical)
        return fail_as_duplicate(twin->name);
    return DAMAGE(reader, "the header lists the tensor \"%.200s\" twice, and both are the same",
                  twin->name);
}

static bool read_tensor(struct reader *reader, struct json *json, struct json_span key)
{
    struct source *source = reader->source;
    const char *name = json_decode(key, &source->arena);
    uint32_t twin;
    struct entry entry;
    if (!name)
        return false;
    map_prefetch(reader->names, name);
    if (!entry_read(&entry, json, &reader->shapes, &source->arena))
        return FAIL_IN("tensor \"%.200s\"", name);
    if (!map_add(reader->names, name, source->model.tensors.count, &twin))
        return false;
    if (!check_size(reader, name, &entry)) {
        if (twin != NOT_FOUND || comes_again(*json, key))
            return fail_as_duplicate(name);
        return FAIL_IN("tensor \"%.200s\"", name);
    }
    struct tensor tensor = {
        .name = name,
        .spec = entry.spec,
        .expr = reader->shard->bytes,
        .start = reader->shard->data_start + entry.begin,
        .offset = reader->shard->data_start + entry.begin,
        .size = entry.end - entry.begin,
        .shard = (uint32_t)(reader->shard - source->shards.items),
    };
    if (twin != NOT_FOUND)
        return drop_twin(reader, &source->model.tensors.items[twin], &tensor);
    return VEC_PUSH(&source->model.tensors, tensor);
}

static bool read_json(struct reader *reader, const char *text, size_t length)
{
    size_t mark = bom_length(text, length), end = length;
    if (mark && !DAMAGE(reader, "the header starts with a byte order mark (%s)", "BOM"))
        return false;
    while (end > mark && (text[end - 1] == '\0' || text[end - 1] == ' '))
        end--;
    if (memchr(text + end, '\0', length - end) &&
        !DAMAGE(reader, "the header is padded with %s bytes instead of spaces", "NUL"))
        return false;

    struct json json = json_open(text + mark, end - mark);
    struct json_span key;
    for (json_enter(&json, '{'); json_member(&json, &key);) {
        bool read = json_is(key, METADATA_KEY) ? read_metadata(reader, &json)
                                               : read_tensor(reader, &json, key);
        if (!read)
            return false;
    }
    return json_finish(&json);
}

static bool judge_long_header(struct reader *reader, uint64_t length)
{
    const struct shard *shard = reader->shard;
    bool salvageable =
        length <= SALVAGE_LIMIT && HEADER_PREFIX + length <= (uint64_t)shard->status.st_size;
    if (salvageable && reader->source->salvaging)
        return DAMAGE(reader, "the header has %" PRIu64 " bytes, more than loaders accept", length);
    return FAIL(EINVAL,
                "%s: the header claims %" PRIu64 " bytes, over the limit of 100,000,000; %s",
                shard->file.path, length,
                salvageable ? "split it with `stfs convert SOURCE DIR -o repair,shard_size=SIZE`"
                            : "download it again, or have its writer save it in shards");
}

/* Growing the list and the map would copy them again and again. */
static bool make_room(struct reader *reader, uint64_t header_length)
{
    enum { USUAL_ENTRY_LENGTH = 80 };
    size_t expected = (size_t)header_length / USUAL_ENTRY_LENGTH;
    return VEC_RESERVE(&reader->source->model.tensors, expected) &&
           map_reserve(reader->names, expected);
}

static bool read_header(struct reader *reader)
{
    struct shard *shard = reader->shard;
    unsigned char prefix[HEADER_PREFIX];
    if (!file_read(shard->file, prefix, sizeof prefix, 0))
        return false;
    uint64_t length = load_little_endian(prefix, sizeof prefix);
    uint64_t file_size = (uint64_t)shard->status.st_size;
    struct commit_mark mark;
    if (commit_mark_decode(length, &mark)) {
        if (!commit_mark_judge(reader->source, shard))
            return false;
        length = mark.header_length;
    }
    if (length > HEADER_LIMIT && !judge_long_header(reader, length))
        return false;
    shard->data_start = HEADER_PREFIX + length;
    if (shard->data_start > file_size)
        return FAIL(EINVAL,
                    "%s is truncated inside its header: at least %" PRIu64
                    " bytes are missing; download it again",
                    shard->file.path, shard->data_start - file_size);
    AUTO_FREE char *text = mem_alloc((size_t)length);
    if (!text || !make_room(reader, length))
        return false;
    if (!file_read(shard->file, text, (size_t)length, HEADER_PREFIX))
        return false;
    if (read_json(reader, text, (size_t)length))
        return true;
    if (last_error()->code == EINVAL)
        error_append("download it again, or have its writer save it again");
    return FAIL_IN("%s", shard->file.path);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct tensor *a = *(struct tensor *const *)left, *b = *(struct tensor *const *)right;
    return a->offset != b->offset ? compare_u64(a->offset, b->offset)
                                  : compare_u64(a->size, b->size);
}

static bool check_neighbour(struct reader *reader, const struct tensor *tensor,
                            const struct tensor *previous, uint64_t covered)
{
    if (tensor->offset > covered)
        return DAMAGE(reader, "a hole of %" PRIu64 " unused bytes lies before tensor \"%.200s\"",
                      tensor->offset - covered, tensor->name);
    if (tensor->offset == covered || !previous)
        return true;
    bool same = tensor->offset == previous->offset && tensor->size == previous->size;
    return DAMAGE(reader, "tensors \"%.200s\" and \"%.200s\" %s", previous->name, tensor->name,
                  same ? "share the same bytes" : "overlap");
}

/* The tensors must tile the rest of the file exactly. */
static bool check_coverage(struct reader *reader)
{
    struct source *source = reader->source;
    size_t count = source->model.tensors.count - reader->first, lost = 0;
    AUTO_FREE struct tensor **order = mem_zeroed(count, sizeof(struct tensor *));
    if (!order)
        return false;
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        order[i] = &source->model.tensors.items[reader->first + i];
        sorted = sorted && (!i || compare_ranges(&order[i - 1], &order[i]) <= 0);
    }
    if (!sorted)
        qsort(order, count, sizeof(struct tensor *), compare_ranges);

    uint64_t covered = reader->shard->data_start, size = (uint64_t)reader->shard->status.st_size;
    const struct tensor *furthest = NULL;
    for (size_t i = 0; i < count; i++) {
        struct tensor *tensor = order[i];
        if (!check_neighbour(reader, tensor, furthest, covered))
            return false;
        if (tensor->size && tensor->offset + tensor->size > covered) {
            covered = tensor->offset + tensor->size;
            furthest = tensor;
        }
        tensor->lost = tensor->size && tensor->offset + tensor->size > size;
        lost += tensor->lost;
    }
    if (covered > size)
        return source_add_fault(source, FAULT_DATA_MISSING,
                                "%s is truncated: %" PRIu64 " of its %" PRIu64
                                " bytes are missing, which cuts off %zu of %zu tensors",
                                reader->shard->name, covered - size, covered, lost, count);
    return covered == size || DAMAGE(reader, "%" PRIu64 " trailing byte%s after the last tensor",
                                     size - covered, plural(size - covered));
}

bool safetensors_read(struct source *source, struct shard *shard,
                      const struct source_options *options)
{
    /* A lone file's names are the model's, which saves hashing them twice. */
    AUTO_MAP struct map names = {0};
    bool is_sharded = source->index || source->index_origin == INDEX_MISSING;
    struct reader reader = {source, shard, source->model.tensors.count,
                            is_sharded ? &names : &source->model.by_name,
                            (uint64_t)shard->status.st_size};
    return read_header(&reader) && check_coverage(&reader);
}
