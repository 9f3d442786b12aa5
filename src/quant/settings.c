#include "quant/settings.h"

#include <strings.h>

bool settings_read(struct settings *settings, struct json_span object)
{
    if (!object.at)
        return true;
    struct json json = json_open_typed(object.at, object.length);
    struct json_span key, value;
    for (json_enter(&json, '{'); json_member(&json, &key) && json_skip(&json, &value);) {
        struct setting_entry entry = {json_decode(key, &settings->arena), value};
        uint32_t earlier;
        if (!entry.key || !map_add(&settings->by_key, entry.key, settings->entries.count, &earlier))
            return false;
        if (earlier != NOT_FOUND) /* The last one counts, as in Python. */
            settings->entries.items[earlier].value = value;
        if (!VEC_PUSH(&settings->entries, entry))
            return false;
    }
    return json_finish(&json);
}

void settings_free(struct settings *settings)
{
    free(settings->entries.items);
    map_free(&settings->by_key);
    arena_free(&settings->arena);
    *settings = (struct settings){0};
}

struct json_span settings_get(const struct settings *settings, const char *key)
{
    uint32_t at = map_get(&settings->by_key, key);
    if (at == NOT_FOUND || *settings->entries.items[at].value.at == 'n')
        return (struct json_span){0};
    return settings->entries.items[at].value;
}

bool settings_is(const struct settings *settings, const char *key, const char *text)
{
    struct json_span value = settings_get(settings, key);
    size_t length = strlen(text);
    return value.length == length + 2 && *value.at == '"' &&
           strncasecmp(value.at + 1, text, length) == 0;
}

bool settings_is_literal(const struct settings *settings, const char *key, const char *literal)
{
    struct json_span value = settings_get(settings, key);
    return value.at && value.length == strlen(literal) &&
           memcmp(value.at, literal, value.length) == 0;
}

bool settings_has(const struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    if (!value.at || *value.at == 'f')
        return false;
    return !strchr("{[\"", *value.at) || strspn(value.at + 1, " \t\r\n") < value.length - 2;
}

struct json_span settings_object(const struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    return value.at && *value.at == '{' && settings_has(settings, key) ? value
                                                                       : (struct json_span){0};
}

static bool read_count(struct json *json, uint64_t *count)
{
    return json_u64(json, count) && *count >= 1 && *count <= (uint64_t)1 << 32;
}

bool settings_count(const struct settings *settings, const char *key, uint64_t *count)
{
    struct json_span value = settings_get(settings, key);
    if (!value.at)
        return settings_refuse(settings, key);
    struct json json = json_open(value.at, value.length);
    return (read_count(&json, count) && json_finish(&json)) || settings_refuse(settings, key);
}

bool settings_counts(const struct settings *settings, const char *key, uint64_t *counts,
                     size_t limit, size_t *length)
{
    struct json_span value = settings_get(settings, key);
    if (!value.at)
        return settings_refuse(settings, key);
    struct json json = json_open(value.at, value.length);
    *length = 0;
    for (json_enter(&json, '['); json_element(&json);)
        if (*length == limit || !read_count(&json, &counts[(*length)++]))
            return settings_refuse(settings, key);
    return (json_finish(&json) && *length) || settings_refuse(settings, key);
}

bool settings_refuse(const struct settings *settings, const char *key)
{
    enum { SHOWN = 100 };
    struct json_span value = settings_get(settings, key);
    AUTO_BUF struct buf text = {0};
    if (!value.at)
        return FAIL(EINVAL, "its quantisation's settings lack \"%s\"", key);
    buf_json_compact(&text, value, true);
    if (!buf_ok(&text))
        return false;
    return FAIL(EINVAL, "stfs does not know the quantisation with \"%s\": %.*s%s", key, SHOWN,
                text.data, text.length > SHOWN ? "..." : "");
}
