#include "model/typed.h"

#include "base/byte_order.h"
#include "base/text.h"

struct json value_open(const struct pair *pair)
{
    assert(pair->type != METADATA_TEXT);
    struct json json = json_open(pair->value, strlen(pair->value));
    json.takes_nonfinite = true;
    return json;
}

bool pair_of_value(struct pair *pair, const char *key, enum value_type type, const void *bytes,
                   size_t size, struct arena *arena)
{
    AUTO_BUF struct buf json = {0};
    buf_value(&json, type, bytes, size);
    if (!buf_ok(&json))
        return false;
    if (type == VALUE_STRING && *json.data == '"' && !memchr(bytes, '\0', size)) {
        *pair = (struct pair){key, arena_copy(arena, bytes, size)};
        return pair->value;
    }
    enum metadata_type kind = type == VALUE_STRING ? METADATA_OTHER
                              : type == VALUE_BOOL ? METADATA_BOOL
                                                   : METADATA_NUMBER;
    *pair = (struct pair){key, arena_strdup(arena, json.data), kind, (uint8_t)type};
    return pair->value;
}

static bool set_bits(struct metadata *metadata, const char *key, enum value_type type,
                     uint64_t bits, struct arena *arena)
{
    char bytes[sizeof bits];
    struct pair pair;
    store_little_endian(bytes, sizeof bytes, bits);
    return pair_of_value(&pair, key, type, bytes, value_size(type), arena) &&
           metadata_put(metadata, pair);
}

static uint32_t bits_of_f32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

bool metadata_set_integer(struct metadata *metadata, const char *key, enum value_type type,
                          int64_t value, struct arena *arena)
{
    AUTO_BUF struct buf bytes = {0};
    struct pair pair = {key, arena_printf(arena, "%" PRId64, value), METADATA_NUMBER,
                        (uint8_t)type};
    if (!pair.value)
        return false;
    struct json json = value_open(&pair);
    return (value_parse(&json, type, &bytes) || FAIL_IN("the key \"%.200s\"", key)) &&
           metadata_put(metadata, pair);
}

bool metadata_set_f32(struct metadata *metadata, const char *key, float value, struct arena *arena)
{
    return set_bits(metadata, key, VALUE_F32, bits_of_f32(value), arena);
}

bool metadata_set_bool(struct metadata *metadata, const char *key, bool value)
{
    return metadata_put(metadata,
                        (struct pair){key, value ? "true" : "false", METADATA_BOOL, VALUE_BOOL});
}

void list_add(struct value_list *list, const void *bytes, size_t size)
{
    buf_char(&list->json, list->json.length ? ',' : '[');
    buf_value(&list->json, list->type, bytes, size);
}

void list_add_integer(struct value_list *list, int64_t value)
{
    char bytes[sizeof value];
    store_little_endian(bytes, sizeof bytes, (uint64_t)value);
    list_add(list, bytes, value_size(list->type));
}

void list_add_f32(struct value_list *list, float value)
{
    assert(list->type == VALUE_F32);
    list_add_integer(list, bits_of_f32(value));
}

bool pair_of_list(struct pair *pair, const char *key, struct value_list *list, struct arena *arena)
{
    buf_str(&list->json, list->json.length ? "]" : "[]");
    const char *text =
        buf_ok(&list->json) ? arena_copy(arena, list->json.data, list->json.length) : NULL;
    value_list_free(list);
    *pair = (struct pair){key, text, METADATA_LIST, (uint8_t)list->type};
    return text;
}

bool metadata_set_list(struct metadata *metadata, const char *key, struct value_list *list,
                       struct arena *arena)
{
    struct pair pair;
    return pair_of_list(&pair, key, list, arena) && metadata_put(metadata, pair);
}

void value_list_free(struct value_list *list)
{
    buf_free(&list->json);
}

static const struct pair *find(const struct metadata *metadata, const char *key,
                               enum metadata_type type)
{
    const struct pair *pair = metadata_find(metadata, key);
    return pair && pair->type == type ? pair : NULL;
}

const char *metadata_text(const struct metadata *metadata, const char *key)
{
    const struct pair *pair = find(metadata, key, METADATA_TEXT);
    return pair ? pair->value : NULL;
}

bool metadata_count(const struct metadata *metadata, const char *key, uint64_t *value)
{
    const struct pair *pair = find(metadata, key, METADATA_NUMBER);
    uint64_t count;
    if (!pair || !parse_u64(pair->value, &count))
        return false;
    *value = count;
    return true;
}

bool metadata_real(const struct metadata *metadata, const char *key, double *value)
{
    const struct pair *pair = find(metadata, key, METADATA_NUMBER);
    if (!pair || *pair->value == '{')
        return false;
    *value = strtod(pair->value + (*pair->value == '"'), NULL);
    return true;
}

bool metadata_bool(const struct metadata *metadata, const char *key, bool *value)
{
    const struct pair *pair = find(metadata, key, METADATA_BOOL);
    if (pair)
        *value = !str_eq(pair->value, "false");
    return pair;
}

bool metadata_list(const struct metadata *metadata, const char *key, struct json *json)
{
    const struct pair *pair = find(metadata, key, METADATA_LIST);
    if (!pair)
        return false;
    *json = value_open(pair);
    return json_enter(json, '[');
}

bool metadata_list_length(const struct metadata *metadata, const char *key, uint64_t *length)
{
    struct json json;
    if (!metadata_list(metadata, key, &json))
        return false;
    for (*length = 0; json_element(&json) && json_skip(&json, NULL);)
        ++*length;
    return true;
}
