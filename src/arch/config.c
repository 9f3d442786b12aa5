#include "arch/config.h"

#include <assert.h>
#include <strings.h>

#include "arch/patterns.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

bool is_config_name(const char *name)
{
    return matches_any(CONFIG_FILE
                       " *_" CONFIG_FILE " " PARAMS_FILE " model_index.json "
                       "modules.json tokenizer.json added_tokens.json special_tokens_map.json "
                       "vocab.json",
                       name);
}

bool config_slurp(const char *path, struct buf *text)
{
    return !path_exists(path) || io_slurp(path, CONFIG_LIMIT, text);
}

struct json config_open(struct json_span text)
{
    struct json json = json_open_typed(text.at ? text.at : "", text.length);
    json.takes_nonfinite = true;
    return json;
}

bool config_check(const struct buf *text)
{
    if (bom_length(text->data, text->length))
        return FAIL(EINVAL, "it starts with a byte order mark, which Python's JSON reader refuses; "
                            "save it as plain UTF-8");
    struct json json = config_open(config_span(text));
    return json_skip(&json, NULL) && json_finish(&json);
}

bool settings_read(struct settings *settings, struct json_span object)
{
    if (!object.at)
        return true;
    struct json json = config_open(object);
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

const char *settings_string(const struct settings *settings, const char *key, struct arena *arena)
{
    struct json json = config_open(settings_get(settings, key));
    struct json_span text;
    if (!json.at || (json_peek(&json) == '[' && !(json_enter(&json, '[') && json_element(&json))))
        return NULL;
    return json_peek(&json) == '"' && json_string(&json, &text) ? json_decode(text, arena) : NULL;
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

bool config_value_is_on(struct json_span value)
{
    if (!value.at || *value.at == 'n' || *value.at == 'f')
        return false;
    return !strchr("{[\"", *value.at) || strspn(value.at + 1, " \t\r\n") < value.length - 2;
}

bool settings_has(const struct settings *settings, const char *key)
{
    return config_value_is_on(settings_get(settings, key));
}

struct json_span settings_object(const struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    return value.at && *value.at == '{' && settings_has(settings, key) ? value
                                                                       : (struct json_span){0};
}

static void add_between(struct buf *out, const char *from, const char *to)
{
    assert(from && from <= to);
    buf_add(out, from, (size_t)(to - from));
}

static bool edit_object(struct buf *out, struct json_span object, struct config_editor editor,
                        bool is_top)
{
    struct json json = config_open(object);
    AUTO_ARENA struct arena arena = {0};
    struct json_span key, value;
    const char *done = object.at, *first = NULL;
    bool any_stays = false, any_changes = false;
    json_enter(&json, '{');
    const char *opening = json.at;
    while (json_member(&json, &key) && json_skip(&json, &value)) {
        AUTO_BUF struct buf changed = {0};
        struct setting_entry setting = {json_decode(key, &arena), value};
        if (!setting.key)
            return false;
        enum setting_fate fate = editor.decide(editor.context, setting, is_top, &changed);
        /* The opening always stays, and a comma only between two members that stay. */
        if (!first || (fate != SETTING_GOES && any_stays))
            add_between(out, done, key.at);
        first = first ? first : key.at;
        done = value.at + value.length;
        if (fate == SETTING_GOES)
            continue;
        any_stays = true;
        any_changes |= fate == SETTING_CHANGES;
        add_between(out, key.at, value.at);
        if (fate == SETTING_CHANGES) {
            if (!buf_ok(&changed))
                return false;
            buf_str(out, changed.data);
        } else if (fate != SETTING_IS_ENTERED || *value.at != '{') {
            add_between(out, value.at, done);
        } else if (!edit_object(out, value, editor, false)) {
            return false;
        }
    }
    if (editor.addition && any_stays && !any_changes)
        buf_printf(out, ",%.*s%s", (int)(first - opening), opening, editor.addition);
    add_between(out, done, object.at + object.length);
    return json_finish(&json);
}

bool config_edit(struct buf *new, const struct buf *old, struct config_editor editor)
{
    return edit_object(new, config_span(old), editor, true) && buf_ok(new);
}
