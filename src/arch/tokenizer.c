#include "arch/tokenizer.h"

#include "arch/keys.h"
#include "base/text.h"

typedef bool token_reader(struct json *json, struct token_visitor visitor);

static bool visit_string(struct token_visitor visitor, uint64_t id, struct json_span value)
{
    bool is_string = value.at && *value.at == '"';
    return visitor.visit(visitor.context,
                         (struct token){id, is_string ? value : (struct json_span){0}, true});
}

/* Steps over an object, and applies `read` to its member of that name. */
static bool read_member(struct json *json, const char *name, token_reader *read,
                        struct token_visitor visitor)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key);)
        if (!(json_is(key, name) ? read(json, visitor) : json_skip(json, NULL)))
            return false;
    return !json->failed;
}

/* [["token", score]], in which the id is the position */
static bool read_scored(struct json *json, struct token_visitor visitor)
{
    struct json_span entry;
    json_enter(json, '[');
    for (uint64_t id = 0; json_element(json) && json_skip(json, &entry); id++) {
        struct json pair = config_open(entry);
        if (*entry.at == '[' && json_enter(&pair, '[') && json_element(&pair))
            json_skip(&pair, &entry);
        if (!visit_string(visitor, id, entry))
            return false;
    }
    return !json->failed;
}

/* {"token": id}, or such a list */
static bool read_vocabulary(struct json *json, struct token_visitor visitor)
{
    struct json_span token;
    uint64_t id;
    if (json_peek(json) != '{')
        return read_scored(json, visitor);
    for (json_enter(json, '{'); json_member(json, &token);) {
        if (!is_digit(json_peek(json)))
            json_skip(json, NULL);
        else if (!json_u64(json, &id) || !visit_string(visitor, id, token))
            return false;
    }
    return !json->failed;
}

/* [{"id": id, "content": "token"}] */
static bool read_added(struct json *json, struct token_visitor visitor)
{
    for (json_enter(json, '['); json_element(json);) {
        struct json_span key, token = {0};
        uint64_t id = 0;
        bool has_id = false;
        for (json_enter(json, '{'); json_member(json, &key);) {
            if (json_is(key, "id") && is_digit(json_peek(json)))
                has_id = json_u64(json, &id);
            else
                json_skip(json, json_is(key, "content") ? &token : NULL);
        }
        if (json->failed || (has_id && !visit_string(visitor, id, token)))
            return false;
    }
    return !json->failed;
}

/* {"id": "label"} */
static bool read_by_id(struct json *json, struct token_visitor visitor)
{
    struct json_span id, value;
    for (json_enter(json, '{'); json_member(json, &id) && json_skip(json, &value);)
        if (!visit_string(visitor, strtoull(id.at + 1, NULL, 10), value))
            return false;
    return !json->failed;
}

static bool read_model(struct json *json, struct token_visitor visitor)
{
    return read_member(json, "vocab", read_vocabulary, visitor);
}

static bool list_member(const struct buf *text, const char *name, token_reader *read,
                        struct token_visitor visitor)
{
    struct json json = config_open(config_span(text));
    return read_member(&json, name, read, visitor) && json_finish(&json);
}

bool list_fast(const struct buf *text, struct token_visitor visitor)
{
    return list_member(text, "model", read_model, visitor) &&
           list_member(text, "added_tokens", read_added, visitor);
}

static bool list_settings(const struct buf *text, struct token_visitor visitor)
{
    return list_member(text, "added_tokens_decoder", read_by_id, visitor);
}

bool list_labels(const struct buf *text, struct token_visitor visitor)
{
    return list_member(text, LABELS_KEY, read_by_id, visitor);
}

static bool list_ids(const struct buf *text, struct token_visitor visitor)
{
    struct json json = config_open(config_span(text));
    return read_vocabulary(&json, visitor) && json_finish(&json);
}

static bool list_lines(const struct buf *text, struct token_visitor visitor)
{
    const char *end = text->data + text->length;
    uint64_t id = 0;
    for (const char *line = text->data + bom_length(text->data, text->length); line < end; id++) {
        const char *next = memchr(line, '\n', (size_t)(end - line));
        if (!visitor.visit(visitor.context, (struct token){id, {line, strcspn(line, "\r\n")}}))
            return false;
        line = next ? next + 1 : end;
    }
    return true;
}

/* SentencePiece's protocol buffer starts with a record of field 1 for each token. */
static bool list_pieces(const struct buf *text, struct token_visitor visitor)
{
    enum { PIECE_TAG = 0x0A, LENGTH_BITS_MAX = 28 };
    const unsigned char *data = (const unsigned char *)text->data;
    for (size_t at = 0, id = 0; at < text->length && data[at] == PIECE_TAG; id++) {
        size_t length = 0;
        unsigned shift = 0;
        do {
            if (++at == text->length || shift == LENGTH_BITS_MAX)
                return FAIL(EINVAL, "it is no SentencePiece model");
            length |= (size_t)(data[at] & 0x7F) << shift;
            shift += 7;
        } while (data[at] & 0x80);
        at += 1 + length;
        if (!visitor.visit(visitor.context, (struct token){id}))
            return false;
    }
    return true;
}

const struct token_file token_files[] = {
    {"tokenizer.json", list_fast, TOKENS_WHOLE},
    {TOKENIZER_SETTINGS_FILE, list_settings},
    {"added_tokens.json", list_ids, TOKENS_ADDED, RIVALS_TOKENS},
    {"vocab.json", list_ids, TOKENS_WHOLE},
    {"vocab.txt", list_lines, TOKENS_WHOLE},
    {"tokenizer.model", list_pieces, TOKENS_OPAQUE},
    {"spiece.model", list_pieces, TOKENS_OPAQUE},
    {"sentencepiece.bpe.model", list_pieces, TOKENS_OPAQUE},
    {"tekken.json", .role = TOKENS_OPAQUE},
    {"special_tokens_map.json", .rivalry = RIVALS_TOKENS},
    {"merges.txt"},
    {CHAT_TEMPLATE_FILE, .rivalry = RIVALS_TEMPLATE},
    {"chat_template.json"},
    {GENERATION_CONFIG_FILE},
    {NULL},
};

bool token_is_reserved(const char *name)
{
    static const char *const marks[] = {"reserved", "unused", "placeholder", "control_",
                                        "special_", "dummy",  "extra_id"};
    for (size_t i = 0; (*name == '<' || *name == '[') && i < COUNT_OF(marks); i++)
        if (strcasestr(name, marks[i]))
            return true;
    return starts_with(name, "LABEL_");
}
