#include "format/metadata.h"

const char *metadata_get(const struct metadata *metadata, const char *key)
{
    uint32_t at = map_get(&metadata->by_key, key);
    return at == NOT_FOUND ? NULL : metadata->pairs.items[at].value;
}

bool metadata_set(struct metadata *metadata, const char *key, const char *value)
{
    uint32_t at;
    if (!VEC_RESERVE(&metadata->pairs, 1) ||
        !map_add(&metadata->by_key, key, metadata->pairs.count, &at))
        return false;
    if (at == NOT_FOUND)
        metadata->pairs.items[metadata->pairs.count++] = (struct pair){key, value};
    else
        metadata->pairs.items[at].value = value;
    return true;
}

bool metadata_equal(const struct metadata *a, const struct metadata *b)
{
    if (a->pairs.count != b->pairs.count)
        return false;
    for (size_t i = 0; i < a->pairs.count; i++)
        if (!str_eq(a->pairs.items[i].key, b->pairs.items[i].key) ||
            !str_eq(a->pairs.items[i].value, b->pairs.items[i].value))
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

bool metadata_read(struct metadata *metadata, struct json *json, struct arena *arena,
                   string_list *converted)
{
    struct json_span key_span, value_span;
    for (json_enter(json, '{'); json_member(json, &key_span) && json_skip(json, &value_span);) {
        const char *key = json_decode(key_span, arena);
        const char *value = key ? text_of(value_span, arena) : NULL;
        if (!value || !metadata_set(metadata, key, value))
            return false;
        if (*value_span.at != '"' && !VEC_PUSH(converted, key))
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
        buf_json_stored(buf, pair->value);
    }
    buf_str(buf, !indented ? "}" : metadata->pairs.count ? "\n}\n" : "}\n");
}
