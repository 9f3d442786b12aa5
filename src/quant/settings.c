#include "quant/settings.h"

#include <stdio.h>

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

bool settings_expect(const struct settings *settings, const char *key, const char *choices)
{
    char choice[32];
    for (int length; sscanf(choices, "%31s%n", choice, &length) == 1; choices += length)
        if (settings_is(settings, key, choice))
            return true;
    return settings_refuse(settings, key);
}

bool settings_allow(const struct settings *settings, const char *key, const char *choices)
{
    return !settings_has(settings, key) || settings_expect(settings, key, choices);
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
