#include "base/text.h"
#include "vocab/internal.h"

const struct role_names role_names[ROLES] = {
    {"bos_token", GGML_KEY("bos_token_id")},     {"eos_token", GGML_KEY("eos_token_id")},
    {"unk_token", GGML_KEY("unknown_token_id")}, {"sep_token", GGML_KEY("seperator_token_id")},
    {"pad_token", GGML_KEY("padding_token_id")}, {"mask_token", GGML_KEY("mask_token_id")},
};

bool vocab_begin(struct vocab *vocab, uint64_t rows)
{
    *vocab = (struct vocab){.merges = {VALUE_STRING}};
    if (!rows || rows > MOST_TOKENS)
        return FAIL(EINVAL, "stfs converts vocabularies of 1 to %d tokens, and not of %" PRIu64,
                    MOST_TOKENS, rows);
    for (size_t role = 0; role < ROLES; role++)
        vocab->ids[role] = NOT_FOUND;
    vocab->rows = (uint32_t)rows;
    vocab->entries = mem_zeroed(vocab->rows, sizeof *vocab->entries);
    return vocab->entries && map_reserve(&vocab->by_text, vocab->rows);
}

void vocab_free(struct vocab *vocab)
{
    free(vocab->entries);
    map_free(&vocab->by_text);
    free(vocab->beyond.items);
    value_list_free(&vocab->merges);
    buf_free(&vocab->settings_text);
    settings_free(&vocab->settings);
    buf_free(&vocab->scratch);
    arena_free(&vocab->arena);
}

bool vocab_put(struct vocab *vocab, uint64_t id, const char *text, size_t length)
{
    if (!length || memchr(text, '\0', length))
        return true;
    text = arena_copy(&vocab->arena, text, length);
    if (!text)
        return false;
    if (id >= vocab->rows)
        return FAIL(EINVAL,
                    "the token \"%.100s\" has the id %" PRIu64
                    ", but the embedding has only %" PRIu32
                    " rows; is this another model's tokenizer?",
                    text, id, vocab->rows);
    struct entry *entry = &vocab->entries[id];
    uint32_t other;
    if (entry->text)
        return FAIL(EINVAL, "the id %" PRIu64 " is both \"%.100s\" and \"%.100s\"", id, entry->text,
                    text);
    if (!map_add(&vocab->by_text, text, id, &other))
        return false;
    if (other != NOT_FOUND)
        return FAIL(EINVAL, "the token \"%.100s\" has two ids, %" PRIu32 " and %" PRIu64, text,
                    other, id);
    *entry = (struct entry){text, .type = TOKEN_NORMAL};
    return true;
}

bool vocab_put_json(struct vocab *vocab, uint64_t id, struct json_span string)
{
    buf_truncate(&vocab->scratch, 0);
    json_decode_bytes(string, &vocab->scratch);
    return buf_ok(&vocab->scratch) &&
           vocab_put(vocab, id, vocab->scratch.data, vocab->scratch.length);
}

bool vocab_merge(struct vocab *vocab, struct buf *both, size_t cut)
{
    if (!buf_ok(both))
        return false;
    /* Neither can be in a text by the time that it is merged. */
    if (strcspn(both->data, " ") < both->length)
        return true;
    uint32_t id = map_get(&vocab->by_text, both->data);
    if (id == NOT_FOUND || !cut || cut == both->length)
        return FAIL(EINVAL, "a merge gives \"%.100s\", which is no token", both->data);
    struct entry *entry = &vocab->entries[id];
    if (!entry->is_merged)
        entry->score = -(float)vocab->merge_count;
    entry->is_merged = true;
    vocab->merge_count++;

    buf_char(both, ' ');
    if (!buf_ok(both))
        return false;
    memmove(both->data + cut + 1, both->data + cut, both->length - 1 - cut);
    both->data[cut] = ' ';
    list_add(&vocab->merges, both->data, both->length);
    return true;
}

bool vocab_merge_spaced(struct vocab *vocab, struct buf *line)
{
    if (!buf_ok(line))
        return false;
    char *space = memchr(line->data, ' ', line->length);
    if (!space)
        return FAIL(EINVAL, "the merge \"%.100s\" is not two tokens", line->data);
    size_t cut = (size_t)(space - line->data);
    memmove(space, space + 1, line->length - cut);
    buf_truncate(line, line->length - 1);
    return vocab_merge(vocab, line, cut);
}

bool is_one_character(const char *text)
{
    size_t length = strlen(text);
    return utf8_char_length(text, text + length) == length;
}

static bool can_merge(const struct vocab *vocab, const char *text)
{
    uint32_t id = map_get(&vocab->by_text, text);
    return id != NOT_FOUND && vocab->entries[id].type == TOKEN_NORMAL;
}

size_t vocab_next_cut(const struct vocab *vocab, const char *text, size_t cut)
{
    char left[LONGEST_CUT];
    for (size_t length = strlen(text); length < sizeof left && ++cut < length;) {
        memcpy(left, text, cut);
        left[cut] = '\0';
        bool is_inside_character = (text[cut] & 0xC0) == 0x80;
        if (!is_inside_character && can_merge(vocab, left) && can_merge(vocab, text + cut))
            return cut;
    }
    return 0;
}

bool name_strips_spaces(const char *name)
{
    return name && (strcasestr(name, "phi3") || strcasestr(name, "phi-3"));
}

bool token_strips_spaces(const struct entry *entry)
{
    return !has_word("<unk> <s> <|endoftext|>", entry->text);
}
