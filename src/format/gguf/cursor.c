#include "format/gguf/cursor.h"

#include "base/byte_order.h"
#include "base/text.h"
#include "format/gguf/gguf.h"
#include "model/typed.h"

#define WINDOW (64 * KIB)
/* One byte of a header can take six of JSON, and `__metadata__.json` must stay readable. */
#define SHOWN_LIMIT (GGUF_HEADER_LIMIT * 3 / 2)
enum { NESTING_LIMIT = 8 };

bool gguf_expect(const struct gguf_cursor *cursor, uint64_t count, uint64_t size)
{
    uint64_t end;
    if (!mul_u64(count, size, &end) || !add_u64(cursor->position, end, &end))
        end = UINT64_MAX;
    if (end > GGUF_HEADER_LIMIT)
        return FAIL(EINVAL,
                    "by byte %" PRIu64
                    " the header claims more than the limit of 100,000,000 bytes",
                    cursor->position);
    return end <= cursor->file_size ||
           FAIL(EINVAL, "it is truncated inside its header: at least %" PRIu64 " bytes are missing",
                end - cursor->file_size);
}

static bool move_window(struct gguf_cursor *cursor, uint64_t size)
{
    if (!gguf_expect(cursor, 1, size))
        return false;
    size_t length = (size_t)min_u64(max_u64(size, WINDOW), cursor->file_size - cursor->position);
    free(cursor->window);
    cursor->start = cursor->end = cursor->position;
    cursor->window = mem_alloc(length);
    if (!cursor->window || !file_read(cursor->file, cursor->window, length, cursor->start))
        return false;
    cursor->end += length;
    return true;
}

/* The bytes last until the next are taken. */
static inline const char *take(struct gguf_cursor *cursor, uint64_t size)
{
    bool is_at_hand = cursor->position <= cursor->end && size <= cursor->end - cursor->position;
    if (!is_at_hand && !move_window(cursor, size))
        return NULL;
    cursor->position += size;
    return cursor->window + (cursor->position - size - cursor->start);
}

bool gguf_take_number(struct gguf_cursor *cursor, size_t size, uint64_t *number)
{
    const char *bytes = take(cursor, size);
    *number = bytes ? load_little_endian(bytes, size) : 0;
    return bytes;
}

static const char *take_value(struct gguf_cursor *cursor, enum value_type type, uint64_t *size)
{
    *size = value_size(type);
    return *size || gguf_take_number(cursor, 8, size) ? take(cursor, *size) : NULL;
}

const char *gguf_take_name(struct gguf_cursor *cursor, struct arena *arena)
{
    uint64_t size;
    const char *bytes = take_value(cursor, VALUE_STRING, &size);
    const char *name = bytes ? arena_copy(arena, bytes, (size_t)size) : NULL;
    if (!name || (strlen(name) == size && utf8_valid(name)))
        return name;
    return FAIL_NULL(EINVAL, "the name that ends at byte %" PRIu64 " is no UTF-8 text",
                     cursor->position);
}

static bool take_type(struct gguf_cursor *cursor, enum value_type *type)
{
    uint64_t number;
    if (!gguf_take_number(cursor, 4, &number))
        return false;
    if (number >= gguf_number_of(VALUE_TYPES))
        return FAIL(EINVAL, "GGUF has no type %" PRIu64, number);
    *type = (enum value_type)(VALUE_U8 + number);
    return true;
}

static bool check_shown(const struct gguf_cursor *cursor, uint64_t more)
{
    return cursor->shown + more <= SHOWN_LIMIT ||
           FAIL(EINVAL, "as JSON the keys would be over the limit of 150,000,000 bytes");
}

static bool take_list(struct gguf_cursor *cursor, struct buf *json, enum value_type *type,
                      unsigned depth)
{
    uint64_t count, size;
    if (depth == NESTING_LIMIT)
        return FAIL(EINVAL, "its lists are nested more than %d deep", NESTING_LIMIT);
    if (!take_type(cursor, type) || !gguf_take_number(cursor, 8, &count) ||
        !gguf_expect(cursor, count, value_size(*type) ? value_size(*type) : 8))
        return false;
    buf_char(json, '[');
    for (uint64_t i = 0; i < count; i++) {
        enum value_type inner;
        if (i)
            buf_char(json, ',');
        if (*type == VALUE_LIST) {
            if (!take_list(cursor, json, &inner, depth + 1))
                return false;
            continue;
        }
        const char *bytes = take_value(cursor, *type, &size);
        if (!bytes || !check_shown(cursor, json->length))
            return false;
        buf_value(json, *type, bytes, (size_t)size);
    }
    buf_char(json, ']');
    return buf_ok(json);
}

static bool take_any(struct gguf_cursor *cursor, struct pair *pair, struct arena *arena)
{
    AUTO_BUF struct buf json = {0};
    enum value_type type;
    uint64_t size;
    if (!take_type(cursor, &type))
        return false;
    if (type != VALUE_LIST) {
        const char *bytes = take_value(cursor, type, &size);
        return bytes && pair_of_value(pair, pair->key, type, bytes, (size_t)size, arena);
    }
    if (!take_list(cursor, &json, &type, 0))
        return false;
    *pair = (struct pair){pair->key, arena_copy(arena, json.data, json.length), METADATA_LIST,
                          (uint8_t)type};
    return pair->value;
}

bool gguf_take_pair(struct gguf_cursor *cursor, struct pair *pair, struct arena *arena)
{
    const char *key = pair->key = gguf_take_name(cursor, arena);
    if (!key)
        return false;
    if (!take_any(cursor, pair, arena))
        return FAIL_IN("the key \"%.200s\"", key);
    cursor->shown += strlen(pair->value);
    return check_shown(cursor, 0);
}
