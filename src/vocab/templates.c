/* Chat templates, from wherever transformers would take them. */
#include "arch/tokenizer.h"
#include "base/text.h"
#include "vocab/internal.h"

/* More tokens without a row than this are no oversight, and would take long to look for. */
enum { MOST_BEYOND = 4096 };

struct templates {
    struct vocab *vocab;
    struct metadata *keys;
    struct arena *arena;
    struct value_list names;
    bool has_any;
};

static void templates_free(struct templates *templates)
{
    value_list_free(&templates->names);
}

static bool put_template(struct templates *templates, const char *name, const char *text)
{
    if (!name || !text)
        return FAIL(EINVAL, "a chat template is no text, or has no name");
    VEC_EACH (token, &templates->vocab->beyond)
        if (strstr(text, *token))
            return FAIL(EINVAL,
                        "the chat template uses \"%.100s\", which has no row in the embedding",
                        *token);
    const char *key = TEMPLATE_KEY;
    if (!str_eq(name, "default")) {
        key = arena_printf(templates->arena, TEMPLATE_KEY ".%s", name);
        list_add(&templates->names, name, strlen(name));
    }
    templates->has_any = true;
    text = arena_strdup(templates->arena, text);
    return key && text && metadata_set(templates->keys, key, text);
}

static bool put_file(struct templates *templates, const char *name, const char *file)
{
    struct vocab_files files = templates->vocab->files;
    AUTO_BUF struct buf text = {0}, plain = {0};
    if (!files.read(files.context, file, &text))
        return false;
    if (!text.data)
        return true;
    /* Python reads any line end as a line feed. */
    for (size_t i = bom_length(text.data, text.length); i < text.length; i++)
        if (text.data[i] != '\r' || text.data[i + 1] != '\n')
            buf_add(&plain, text.data[i] == '\r' ? "\n" : text.data + i, 1);
    if (!buf_ok(&plain))
        return false;
    if (strlen(plain.data) != plain.length || !utf8_valid(plain.data))
        return FAIL(EINVAL, "%s is no UTF-8 text", file);
    return put_template(templates, name, plain.data);
}

/* A string, or [{"name": ..., "template": ...}] */
static bool put_setting(struct templates *templates, const struct settings *settings)
{
    struct vocab *vocab = templates->vocab;
    struct json_span value = settings_get(settings, "chat_template");
    if (templates->has_any || !value.at)
        return true;
    if (*value.at != '[')
        return put_template(templates, "default", vocab_string(vocab, value));
    struct json json = config_open(value);
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &value);) {
        AUTO_SETTINGS struct settings named = {0};
        if (!settings_read(&named, value) ||
            !put_template(templates, vocab_string(vocab, settings_get(&named, "name")),
                          vocab_string(vocab, settings_get(&named, "template"))))
            return false;
    }
    return json_finish(&json);
}

bool put_templates(struct vocab *vocab, struct metadata *keys, struct arena *arena)
{
    CLEANUP(templates_free) struct templates templates = {vocab, keys, arena, {VALUE_STRING}};
    AUTO_BUF struct buf text = {0};
    AUTO_SETTINGS struct settings of_processor = {0};
    if (vocab->beyond.count > MOST_BEYOND)
        return FAIL(EINVAL, "%zu added tokens have no row in the embedding", vocab->beyond.count);
    /* Of the named ones, llama.cpp uses only this. */
    return put_file(&templates, "default", CHAT_TEMPLATE_FILE) &&
           put_file(&templates, "tool_use", "additional_chat_templates/tool_use.jinja") &&
           put_setting(&templates, &vocab->settings) &&
           vocab_read_settings(vocab, "chat_template.json", &text, &of_processor) &&
           put_setting(&templates, &of_processor) &&
           (!templates.names.json.length ||
            metadata_set_list(keys, TEMPLATE_KEY "s", &templates.names, arena));
}
