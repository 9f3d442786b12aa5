#include "format/gguf/gguf.h"

#include "base/byte_order.h"
#include "base/text.h"
#include "model/typed.h"

/* The first two are ggml's. */
enum { NAME_LIMIT = 63, RANK_LIMIT = 4, USUAL_ALIGNMENT = 32, ALIGNMENT_LIMIT = 1 << 24 };
enum { KEY_COUNT_OFFSET = 16 };

bool gguf_alignment(const struct metadata *metadata, uint64_t *alignment)
{
    const struct pair *pair = metadata_find(metadata, GGUF_ALIGNMENT_KEY);
    *alignment = USUAL_ALIGNMENT;
    if (!pair || (pair->exact == VALUE_U32 && parse_u64(pair->value, alignment) && *alignment &&
                  !(*alignment & (*alignment - 1)) && *alignment <= ALIGNMENT_LIMIT))
        return true;
    return FAIL(EINVAL,
                GGUF_ALIGNMENT_KEY " is %.40s, but must be a u32, a power of two and at most %d",
                pair->value, ALIGNMENT_LIMIT);
}

static bool number_of_dtype(const struct dtype *dtype, uint32_t *number)
{
    uint64_t named;
    if (dtype->id != DTYPE_UNKNOWN)
        return dtype_to_ggml(dtype, number);
    if (!starts_with(dtype->name, GGUF_UNKNOWN_DTYPE) ||
        !parse_u64(dtype->name + strlen(GGUF_UNKNOWN_DTYPE), &named) || named > UINT32_MAX)
        return false;
    *number = (uint32_t)named;
    return !dtype_of_ggml(*number);
}

bool gguf_check_tensor(const char *name, const struct spec *spec)
{
    uint32_t number;
    uint64_t count = 1;
    if (strlen(name) > NAME_LIMIT)
        return FAIL(EINVAL, "its name has %zu bytes, and ggml takes at most %d; rename it",
                    strlen(name), NAME_LIMIT);
    if (spec->rank > RANK_LIMIT)
        return FAIL(EINVAL, "it has %zu axes, and ggml takes at most %d; give it another shape",
                    spec->rank, RANK_LIMIT);
    if (!number_of_dtype(spec->dtype, &number))
        return FAIL(EINVAL, "GGUF has no dtype %.40s; cast it, or give it another dtype",
                    spec->dtype->name);
    for (size_t i = 0; i < spec->rank; i++)
        if (!mul_u64(count, max_u64(spec->shape[i], 1), &count) || count >= INT64_MAX)
            return FAIL(EINVAL, "its shape is too large for ggml");
    /* Builds of ggml divide by the length of every axis but the last. */
    for (size_t i = 0; i + 1 < spec->rank; i++)
        if (!spec->shape[i])
            return FAIL(EINVAL, "it has no rows, which ggml cannot read; remove it");
    return !spec->extra || FAIL(EINVAL, "GGUF keeps only its dtype and its shape; remove the rest");
}

bool gguf_check_key(const struct pair *pair)
{
    if (!*pair->key)
        return FAIL(EINVAL, "a key is empty, which ggml refuses; remove it");
    if (pair->exact == VALUE_LIST)
        return FAIL(EINVAL,
                    "the key \"%.200s\" holds lists in a list, which ggml refuses; remove it",
                    pair->key);
    return true;
}

static void add_number(struct buf *header, size_t size, uint64_t number)
{
    char *room = buf_extend(header, size);
    if (room)
        store_little_endian(room, size, number);
}

static void add_string(struct buf *header, const char *text)
{
    add_number(header, 8, strlen(text));
    buf_str(header, text);
}

/* Fills in a count that was not known when its place was written. */
static void set_count(struct buf *header, size_t place, uint64_t count)
{
    if (!header->failed)
        store_little_endian(header->data + place, 8, count);
}

static bool add_value(struct buf *header, struct json *json, enum value_type type)
{
    size_t start = header->length;
    if (type != VALUE_STRING)
        return value_parse(json, type, header);
    add_number(header, 8, 0);
    if (!value_parse(json, type, header))
        return false;
    set_count(header, start, header->length - start - 8);
    return true;
}

static bool add_list(struct buf *header, struct json *json, enum value_type type)
{
    uint64_t count = 0;
    add_number(header, 4, gguf_number_of(VALUE_LIST));
    add_number(header, 4, gguf_number_of(type));
    size_t place = header->length;
    add_number(header, 8, 0);
    for (json_enter(json, '['); json_element(json); count++)
        if (!add_value(header, json, type))
            return false;
    set_count(header, place, count);
    return !json->failed;
}

static bool add_pair(struct buf *header, const struct pair *pair)
{
    if (!gguf_check_key(pair))
        return false;
    if (str_eq(pair->key, GGUF_PADDING_KEY))
        return FAIL(EINVAL, "stfs keeps the key \"" GGUF_PADDING_KEY "\" for itself; remove it");
    add_string(header, pair->key);
    if (pair->type == METADATA_TEXT) {
        add_number(header, 4, gguf_number_of(VALUE_STRING));
        add_string(header, pair->value);
        return true;
    }
    assert(pair->exact);
    struct json json = value_open(pair);
    if (pair->type == METADATA_LIST)
        return add_list(header, &json, pair->exact);
    add_number(header, 4, gguf_number_of(pair->exact));
    return add_value(header, &json, pair->exact);
}

static uint64_t size_of_records(const struct header_contents *contents)
{
    uint64_t size = 0;
    for (size_t i = 0; i < contents->count; i++)
        size +=
            8 + strlen(contents->entries[i].name) + 4 + 8 * contents->entries[i].spec->rank + 4 + 8;
    return size;
}

static bool add_record(struct buf *header, const struct header_entry *entry)
{
    uint32_t dtype;
    if (!gguf_check_tensor(entry->name, entry->spec) ||
        !number_of_dtype(entry->spec->dtype, &dtype))
        return FAIL_IN("tensor \"%.200s\"", entry->name);
    add_string(header, entry->name);
    add_number(header, 4, entry->spec->rank);
    for (size_t axis = entry->spec->rank; axis--;)
        add_number(header, 8, entry->spec->shape[axis]);
    add_number(header, 4, dtype);
    add_number(header, 8, entry->offset);
    return true;
}

static size_t count_keys(const struct header_contents *contents)
{
    return contents->metadata ? contents->metadata->pairs.count : 0;
}

bool gguf_begin_header(struct buf *header, const struct header_contents *contents, uint64_t *tight)
{
    buf_str(header, GGUF_MAGIC);
    add_number(header, 4, contents->version ? contents->version : GGUF_LAST_VERSION);
    add_number(header, 8, contents->count);
    add_number(header, 8, count_keys(contents));
    for (size_t i = 0; i < count_keys(contents); i++)
        if (!add_pair(header, &contents->metadata->pairs.items[i]))
            return false;
    *tight = header->length + size_of_records(contents);
    return buf_ok(header);
}

bool gguf_end_header(struct buf *header, const struct header_contents *contents,
                     uint64_t data_start)
{
    if (data_start > GGUF_HEADER_LIMIT)
        return FAIL(EINVAL,
                    "the header would have %" PRIu64 " bytes, over the limit of %" PRIu64
                    "; shorten the metadata",
                    data_start, GGUF_HEADER_LIMIT);
    uint64_t slack = data_start - header->length - size_of_records(contents);
    if (slack >= contents->alignment) {
        assert(slack >= GGUF_LEAST_PADDING);
        set_count(header, KEY_COUNT_OFFSET, count_keys(contents) + 1);
        add_string(header, GGUF_PADDING_KEY);
        add_number(header, 4, gguf_number_of(VALUE_STRING));
        add_number(header, 8, slack - GGUF_LEAST_PADDING);
        buf_fill(header, ' ', (size_t)slack - GGUF_LEAST_PADDING);
    }
    for (size_t i = 0; i < contents->count; i++)
        if (!add_record(header, &contents->entries[i]))
            return false;
    buf_fill(header, '\0', (size_t)data_start - header->length);
    return buf_ok(header);
}
