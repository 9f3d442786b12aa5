#include "arch/config.h"

#include "base/text.h"

void config_mask_nonfinite(struct buf *text)
{
    static const char *const words[] = {"NaN", "Infinity"};
    bool in_string = false;
    for (size_t at = 0; at < text->length; at++) {
        char *here = text->data + at;
        in_string ^= *here == '"';
        at += in_string && *here == '\\';
        for (size_t i = 0; !in_string && i < COUNT_OF(words); i++) {
            if (*here != *words[i] || !starts_with(here, words[i]))
                continue;
            memset(here, '0', strlen(words[i]));
            here[1] = '.';
        }
    }
}

static bool make_strict(struct buf *strict, const struct buf *text)
{
    if (bom_length(text->data, text->length))
        return FAIL(EINVAL, "it starts with a byte order mark, which Python's JSON reader refuses; "
                            "save it as plain UTF-8");
    buf_add(strict, text->data, text->length);
    if (!buf_ok(strict))
        return false;
    config_mask_nonfinite(strict);
    return true;
}

bool config_check(const struct buf *text)
{
    AUTO_BUF struct buf strict = {0};
    if (!make_strict(&strict, text))
        return false;
    struct json json = json_open_typed(strict.data, strict.length);
    return json_skip(&json, NULL) && json_finish(&json);
}

static bool read_object(struct config *config, struct json *json, const char *above)
{
    struct json_span name, value;
    for (json_enter(json, '{'); json_member(json, &name);) {
        const char *key =
            arena_printf(&config->arena, "%s/%.*s", above, (int)name.length - 2, name.at + 1);
        if (!key)
            return false;
        if (json_peek(json) == '{') {
            if (!read_object(config, json, key))
                return false;
        } else if (json_skip(json, &value) && *value.at != '[') {
            struct setting setting = {key, (size_t)(value.at - json->start), value.length};
            if (!VEC_PUSH(&config->settings, setting))
                return false;
        }
    }
    return !json->failed;
}

bool config_parse(struct config *config, const struct buf *text)
{
    AUTO_BUF struct buf strict = {0};
    *config = (struct config){0};
    if (!make_strict(&strict, text))
        return false;
    struct json json = json_open_typed(strict.data, strict.length);
    return read_object(config, &json, "") && json_finish(&json);
}

void config_free(struct config *config)
{
    free(config->settings.items);
    arena_free(&config->arena);
}

bool is_config_name(const char *name)
{
    static const char *const others[] = {
        "added_tokens.json", "model_index.json",        "modules.json", "params.json",
        "tokenizer.json",    "special_tokens_map.json", "vocab.json"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (str_eq(name, others[i]))
            return true;
    return str_eq(name, CONFIG_FILE) || ends_with(name, "_" CONFIG_FILE);
}
