/* The GGUF reader, and its keys as JSON. What is accepted must be written and read back the same.
 */
#include "format/gguf/gguf.h"
#include "format/gguf/key_types.h"
#include "format/gguf/split.h"
#include "harness.h"

enum { LARGEST_WRITTEN = 1 << 20 };

/* False if ggml would refuse it. */
static bool write_again(struct buf *file, const struct source *source, const struct metadata *keys,
                        uint64_t room)
{
    uint64_t offset = 0, tight;
    AUTO_FREE struct header_entry *entries =
        mem_zeroed(source->model.tensors.count, sizeof *entries);
    struct header_contents contents = {entries, 0, keys};
    REQUIRE(entries);
    if (!gguf_alignment(keys, &contents.alignment) || contents.alignment > LARGEST_WRITTEN)
        return false;
    VEC_EACH (tensor, &source->model.tensors) {
        if (tensor->spec.dtype->id == DTYPE_UNKNOWN && tensor->size % contents.alignment)
            return false;
        entries[contents.count++] =
            (struct header_entry){tensor->name, &tensor->spec, offset, tensor->size};
        offset += tensor->size + -tensor->size % contents.alignment;
    }
    if (offset > LARGEST_WRITTEN || !gguf_begin_header(file, &contents, &tight) ||
        !gguf_end_header(file, &contents, tight + room + -(tight + room) % contents.alignment))
        return false;
    buf_fill(file, '\0', (size_t)offset);
    REQUIRE(buf_ok(file));
    return true;
}

static void check_round_trip(const struct source *source, const struct metadata *keys,
                             uint64_t room)
{
    AUTO_BUF struct buf file = {0};
    if (split_place_of(keys).count > 1 || !write_again(&file, source, keys, room))
        return;
    AUTO_SOURCE struct source *again = open_bytes(file.data, file.length);
    REQUIRE(again);
    REQUIRE(!again->fault_counts[FAULT_REPAIRABLE] && !again->fault_counts[FAULT_DATA_MISSING]);
    REQUIRE(metadata_equal(&again->model.metadata, keys));
    REQUIRE(again->model.tensors.count == source->model.tensors.count);
    VEC_EACH (tensor, &source->model.tensors) {
        const struct tensor *found = source_find(again, tensor->name);
        REQUIRE(found && found->size == tensor->size && spec_equal(&found->spec, &tensor->spec));
    }
}

static bool read_json(struct metadata *keys, const char *text, size_t length, struct arena *arena)
{
    struct json json = json_open(text, length);
    json.takes_nonfinite = true;
    if (!metadata_read(keys, &json, arena, NULL) || !json_finish(&json))
        return false;
    VEC_EACH (pair, &keys->pairs)
        if (!gguf_give_type(pair, NULL, arena))
            return false;
    return true;
}

/* As `unpack` and `pack` do. */
static void check_json(const struct metadata *keys)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    CLEANUP(metadata_free) struct metadata named = {0}, again = {0};
    VEC_EACH (stored, &keys->pairs) {
        struct pair pair = *stored;
        pair.names_type = gguf_must_name_type(&pair, NULL);
        REQUIRE(pair.exact == VALUE_LIST || metadata_put(&named, pair));
    }
    buf_metadata(&text, &named, true);
    REQUIRE(buf_ok(&text) && read_json(&again, text.data, text.length, &arena));
    REQUIRE(metadata_equal(&again, &named));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(metadata_free) struct metadata typed = {0};
    bool is_json = size && *data == '{';
    AUTO_SOURCE struct source *source = is_json ? source_new("") : open_bytes(data, size);
    if (is_json ? !read_json(&typed, (const char *)data, size, &arena)
                : !source || !source_is_gguf(source))
        return 0;
    const struct metadata *keys = is_json ? &typed : &source->model.metadata;
    check_json(keys);
    check_round_trip(source, keys, size % 2 * GGUF_LEAST_PADDING);
    return 0;
}
