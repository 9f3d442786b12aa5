#include "model/metadata.h"

const char *value_type_name(enum value_type type)
{
    static const char *const names[VALUE_TYPES] = {"",     "u8",  "i8",  "u16",  "i16",
                                                   "u32",  "i32", "f32", "bool", "string",
                                                   "list", "u64", "i64", "f64"};
    return names[type];
}

const struct pair *metadata_find(const struct metadata *metadata, const char *key)
{
    uint32_t at = map_get(&metadata->by_key, key);
    return at == NOT_FOUND ? NULL : &metadata->pairs.items[at];
}

const char *metadata_get(const struct metadata *metadata, const char *key)
{
    const struct pair *pair = metadata_find(metadata, key);
    return pair ? pair->value : NULL;
}

bool metadata_put(struct metadata *metadata, struct pair pair)
{
    uint32_t at;
    if (!VEC_RESERVE(&metadata->pairs, 1) ||
        !map_add(&metadata->by_key, pair.key, metadata->pairs.count, &at))
        return false;
    if (at == NOT_FOUND)
        at = (uint32_t)metadata->pairs.count++;
    metadata->pairs.items[at] = pair;
    return true;
}

static bool is_same_pair(struct pair a, struct pair b)
{
    return a.type == b.type && a.exact == b.exact && str_eq(a.key, b.key) &&
           (a.value == b.value || str_eq(a.value, b.value));
}

bool metadata_has(const struct metadata *metadata, struct pair pair)
{
    uint32_t at = map_get(&metadata->by_key, pair.key);
    return at != NOT_FOUND && is_same_pair(metadata->pairs.items[at], pair);
}

bool metadata_equal(const struct metadata *a, const struct metadata *b)
{
    if (a->pairs.count != b->pairs.count)
        return false;
    for (size_t i = 0; i < a->pairs.count; i++)
        if (!is_same_pair(a->pairs.items[i], b->pairs.items[i]))
            return false;
    return true;
}

void metadata_free(struct metadata *metadata)
{
    free(metadata->pairs.items);
    map_free(&metadata->by_key);
    *metadata = (struct metadata){0};
}

static const char *text_of(struct json_span value, struct arena *arena)
{
    if (*value.at == '"')
        return json_decode(value, arena);
    AUTO_BUF struct buf text = {0};
    buf_json_compact(&text, value, false);
    return buf_ok(&text) ? arena_strdup(arena, text.data) : NULL;
}

static enum metadata_type type_of(char first)
{
    if (first == '"')
        return METADATA_TEXT;
    if (first == '-' || is_digit(first))
        return METADATA_NUMBER;
    return first == '['                   ? METADATA_LIST
           : first == 't' || first == 'f' ? METADATA_BOOL
                                          : METADATA_OTHER;
}

bool pair_of_json(struct pair *pair, const char *key, struct json_span value, struct arena *arena)
{
    *pair = (struct pair){key, text_of(value, arena), type_of(*value.at)};
    /* A string that holds a NUL stays JSON. */
    if (!pair->value && last_error()->code == EINVAL)
        *pair = (struct pair){key, arena_copy(arena, value.at, value.length), METADATA_OTHER};
    return pair->value;
}

static bool add_text(struct metadata *metadata, const char *key, struct json_span value,
                     struct arena *arena, string_list *converted)
{
    const char *text = text_of(value, arena);
    return text && metadata_set(metadata, key, text) &&
           (*value.at == '"' || VEC_PUSH(converted, key));
}

bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                   string_list *converted)
{
    struct json_span key_span, value_span;
    for (json_enter(json, '{'); json_member(json, &key_span) && json_skip(json, &value_span);) {
        const char *key = json_decode(key_span, arena);
        struct pair pair;
        if (!key)
            return false;
        if (converted
                ? !add_text(metadata, key, value_span, arena, converted)
                : !pair_of_json(&pair, key, value_span, arena) || !metadata_put(metadata, pair))
            return false;
    }
    return !json->failed;
}

void buf_metadata(struct buf *buf, const struct metadata *metadata, bool indented)
{
    buf_char(buf, '{');
    VEC_EACH (pair, &metadata->pairs) {
        buf_str(buf, pair == metadata->pairs.items ? "" : ",");
        buf_str(buf, indented ? "\n  " : "");
        buf_json_stored(buf, pair->key);
        buf_str(buf, indented ? ": " : ":");
        if (pair->names_type)
            buf_printf(buf, "{\"type\": \"%s\", \"value\": ",
                       value_type_name(pair->exact ? pair->exact : VALUE_STRING));
        (pair->type == METADATA_TEXT ? buf_json_stored : buf_str)(buf, pair->value);
        buf_str(buf, pair->names_type ? "}" : "");
    }
    buf_str(buf, !indented ? "}" : metadata->pairs.count ? "\n}\n" : "}\n");
}
