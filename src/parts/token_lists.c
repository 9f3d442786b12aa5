/* Adding tokens to each file of a tokenizer that lists the added ones, as transformers does. */
#include "arch/config_set.h"
#include "arch/tokenizer.h"
#include "base/json_writer.h"
#include "merge/vocabulary.h"
#include "parts/layer_values.h"
#include "parts/tokens.h"

#define FAST_FILE "tokenizer.json"
#define FAST_KEY "added_tokens"
#define SETTINGS_LIST "added_tokens_decoder"
#define IDS_FILE "added_tokens.json"

/* A tokenizer numbers its added tokens anew when it loads, so a gap would move them. */
static bool find_first(struct token_adding *adding, const struct buf *text)
{
    AUTO_VOCABULARY struct vocabulary known = {0};
    AUTO_MAP struct map new = {0};
    uint32_t twin;
    VEC_EACH (token, adding->tokens) {
        if (!map_add(&new, *token, 0, &twin))
            return false;
        if (twin != NOT_FOUND)
            return REFUSE("\"%.200s\" is given twice", *token);
    }
    if (!vocabulary_of_fast_file(&known, text))
        return FAIL_IN(FAST_FILE) || FAIL_AS(ERROR_REQUEST);
    for (size_t id = 0; id < known.by_id.count; id++) {
        const char *token = known.by_id.items[id];
        if (!token)
            return REFUSE(FAST_FILE " has no token %zu, so a loader may number new ones otherwise",
                          id);
        if (map_get(&new, token) != NOT_FOUND)
            return REFUSE("\"%.200s\" is token %zu already", token, id);
    }
    return (adding->first = known.by_id.count) || REFUSE(FAST_FILE " lists no tokens");
}

/* Appends the members that describe the token, and the end of their object. */
static void add_token(struct buf *json, const struct token_adding *adding, size_t position)
{
    buf_str(json, "\"content\":");
    buf_json_stored(json, adding->tokens->items[position]);
    buf_printf(json,
               ",\"single_word\":false,\"lstrip\":false,\"rstrip\":false,\"normalized\":%s,"
               "\"special\":%s}",
               adding->are_special ? "false" : "true", adding->are_special ? "true" : "false");
}

static bool extend_fast(const struct token_adding *adding, struct buf *text)
{
    AUTO_SETTINGS struct settings settings = {0};
    AUTO_VEC string_list old = {0};
    AUTO_BUF struct buf json = {0};
    if (!settings_read(&settings, config_span(text)))
        return false;
    struct json_span list = settings_get(&settings, FAST_KEY);
    if (list.at && !read_entries(&old, list, &settings.arena))
        return false;
    buf_char(&json, '[');
    VEC_EACH (entry, &old)
        buf_printf(&json, "%s,", *entry);
    for (size_t i = 0; i < adding->tokens->count; i++) {
        buf_printf(&json, "{\"id\":%" PRIu64 ",", adding->first + i);
        add_token(&json, adding, i);
        buf_char(&json, i + 1 < adding->tokens->count ? ',' : ']');
    }
    return buf_ok(&json) && config_set(text, "", FAST_KEY, json.data);
}

static bool refuse_stray(const char *token)
{
    return REFUSE("it has token %.200s, which " FAST_FILE
                  " lacks; load and save the tokenizer with "
                  "transformers first",
                  token);
}

/* Appends an object without its end, ready for another member. */
static void reopen_object(struct buf *json, struct json_span object)
{
    buf_json_compact(json, object, false);
    if (buf_ok(json))
        buf_truncate(json, json->length - 1);
    buf_str(json, json->length > 1 ? "," : "");
}

static bool extend_settings(const struct token_adding *adding, struct buf *text)
{
    AUTO_SETTINGS struct settings settings = {0}, listed = {0};
    AUTO_BUF struct buf json = {0};
    if (!settings_read(&settings, config_span(text)))
        return false;
    struct json_span list = settings_get(&settings, SETTINGS_LIST);
    if (!list.at)
        return true;
    if (!settings_read(&listed, list))
        return false;
    VEC_EACH (entry, &listed.entries)
        if (strtoull(entry->key, NULL, 10) >= adding->first)
            return refuse_stray(entry->key);
    reopen_object(&json, list);
    for (size_t i = 0; i < adding->tokens->count; i++) {
        buf_printf(&json, "\"%" PRIu64 "\":{", adding->first + i);
        add_token(&json, adding, i);
        buf_char(&json, i + 1 < adding->tokens->count ? ',' : '}');
    }
    return buf_ok(&json) && config_set(text, "", SETTINGS_LIST, json.data);
}

static bool extend_ids(const struct token_adding *adding, struct buf *text)
{
    AUTO_SETTINGS struct settings old = {0};
    AUTO_BUF struct buf json = {0};
    if (!settings_read(&old, config_span(text)))
        return false;
    json_begin_object(&json, NULL);
    VEC_EACH (entry, &old.entries) {
        if (strtoull(entry->value.at, NULL, 10) >= adding->first)
            return refuse_stray(entry->key);
        json_put_key(&json, entry->key);
        buf_json_compact(&json, entry->value, false);
    }
    for (size_t i = 0; i < adding->tokens->count; i++)
        json_put_count(&json, adding->tokens->items[i], adding->first + i);
    json_end_line(&json);
    buf_truncate(text, 0);
    buf_add(text, json.data, json.length);
    return buf_ok(&json) && buf_ok(text);
}

bool token_lists_extend(struct token_adding *adding, struct edited_files *files)
{
    static const struct {
        const char *file;
        bool (*extend)(const struct token_adding *adding, struct buf *text);
    } lists[] = {{FAST_FILE, extend_fast},
                 {TOKENIZER_SETTINGS_FILE, extend_settings},
                 {IDS_FILE, extend_ids}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        AUTO_BUF struct buf text = {0};
        if (!files_read(files, lists[i].file, &text))
            return false;
        if (!i && !text.data)
            return REFUSE("TARGET has no " FAST_FILE "; load and save its tokenizer with "
                          "transformers first");
        if (!i && !find_first(adding, &text))
            return false;
        if (!text.data ||
            (lists[i].extend(adding, &text) && files_write(files, lists[i].file, &text)))
            continue;
        error_prefix("%s", lists[i].file);
        return last_error()->code == EINVAL && FAIL_AS(ERROR_REQUEST);
    }
    return true;
}
