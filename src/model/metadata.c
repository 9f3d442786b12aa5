#include "model/metadata.h"

const char *metadata_get(const struct metadata *metadata, const char *key)
{
    uint32_t at = map_get(&metadata->by_key, key);
    return at == NOT_FOUND ? NULL : metadata->pairs.items[at].value;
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
    return a.type == b.type && str_eq(a.key, b.key) && str_eq(a.value, b.value);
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

bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                   string_list *converted)
{
    struct json_span key_span, value_span;
    for (json_enter(json, '{'); json_member(json, &key_span) && json_skip(json, &value_span);) {
        const char *key = json_decode(key_span, arena);
        const char *value = key ? text_of(value_span, arena) : NULL;
        enum metadata_type type = type_of(*value_span.at);
        if (!value ||
            !metadata_put(metadata, (struct pair){key, value, converted ? METADATA_TEXT : type}))
            return false;
        if (converted && type != METADATA_TEXT && !VEC_PUSH(converted, key))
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
        (pair->type == METADATA_TEXT ? buf_json_stored : buf_str)(buf, pair->value);
    }
    buf_str(buf, !indented ? "}" : metadata->pairs.count ? "\n}\n" : "}\n");
}
