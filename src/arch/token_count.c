#include "arch/token_count.h"

#include "base/json.h"

static void include_id(uint64_t *rows, uint64_t id)
{
    *rows = max_u64(*rows, min_u64(id, UINT64_MAX - 1) + 1);
}

static void read_id(struct json *json, uint64_t *rows)
{
    uint64_t id;
    if (!is_digit(json_peek(json)))
        json_skip(json, NULL);
    else if (json_u64(json, &id))
        include_id(rows, id);
}

/* An object has each token's id, and in a list the id is the position. */
static void read_tokens(struct json *json, uint64_t *rows)
{
    struct json_span token;
    if (json_peek(json) == '{') {
        for (json_enter(json, '{'); json_member(json, &token);)
            read_id(json, rows);
        return;
    }
    json_enter(json, '[');
    for (uint64_t id = 0; json_element(json) && json_skip(json, NULL); id++)
        include_id(rows, id);
}

typedef void value_reader(struct json *json, uint64_t *rows);

static void read_member(struct json *json, const char *name, value_reader *read, uint64_t *rows)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key);) {
        if (json_is(key, name))
            read(json, rows);
        else
            json_skip(json, NULL);
    }
}

static void read_tokenizer(struct json *json, uint64_t *rows)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key);) {
        if (json_is(key, "model")) {
            read_member(json, "vocab", read_tokens, rows);
        } else if (json_is(key, "added_tokens")) {
            for (json_enter(json, '['); json_element(json);)
                read_member(json, "id", read_id, rows);
        } else {
            json_skip(json, NULL);
        }
    }
}

static void read_ids_as_keys(struct json *json, uint64_t *rows)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key) && json_skip(json, NULL);)
        include_id(rows, strtoull(key.at + 1, NULL, 10));
}

static void read_settings(struct json *json, uint64_t *rows)
{
    read_member(json, "added_tokens_decoder", read_ids_as_keys, rows);
}

static bool count_by(value_reader *read, const struct buf *text, uint64_t *rows)
{
    struct json json = json_open(text->data, text->length);
    *rows = 0;
    read(&json, rows);
    return json_finish(&json);
}

static bool count_tokenizer(const struct buf *text, uint64_t *rows)
{
    return count_by(read_tokenizer, text, rows);
}

static bool count_settings(const struct buf *text, uint64_t *rows)
{
    return count_by(read_settings, text, rows);
}

static bool count_tokens(const struct buf *text, uint64_t *rows)
{
    return count_by(read_tokens, text, rows);
}

static bool count_lines(const struct buf *text, uint64_t *rows)
{
    *rows = text->length && text->data[text->length - 1] != '\n';
    for (size_t i = 0; i < text->length; i++)
        *rows += text->data[i] == '\n';
    return true;
}

/* SentencePiece's model is a protocol buffer that starts with a record of field 1 for each token.
 */
static bool count_pieces(const struct buf *text, uint64_t *rows)
{
    enum { PIECE_TAG = 0x0A, LENGTH_BITS_MAX = 28 };
    const unsigned char *data = (const unsigned char *)text->data;
    *rows = 0;
    for (size_t at = 0; at < text->length && data[at] == PIECE_TAG; ++*rows) {
        size_t length = 0;
        unsigned shift = 0;
        do {
            if (++at == text->length || shift == LENGTH_BITS_MAX)
                return FAIL(EINVAL, "it is no SentencePiece model");
            length |= (size_t)(data[at] & 0x7F) << shift;
            shift += 7;
        } while (data[at] & 0x80);
        at += 1 + length;
    }
    return true;
}

const struct token_file token_files[] = {
    {"tokenizer.json", count_tokenizer}, {"tokenizer_config.json", count_settings},
    {"added_tokens.json", count_tokens}, {"vocab.json", count_tokens},
    {"vocab.txt", count_lines},          {"tokenizer.model", count_pieces},
    {"spiece.model", count_pieces},      {"sentencepiece.bpe.model", count_pieces},
};
const size_t token_file_count = COUNT_OF(token_files);
