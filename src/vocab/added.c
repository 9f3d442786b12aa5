/* Added tokens, which are cut out of a text before anything else is done to it. */
#include "arch/patterns.h"
#include "arch/tokenizer.h"
#include "base/text.h"
#include "vocab/internal.h"

/* Gives `entry` NULL for a token that has no row. */
static bool add_token(struct vocab *vocab, uint64_t id, const char *text, struct entry **entry)
{
    *entry = NULL;
    if (!text || !*text)
        return FAIL(EINVAL, "the added token %" PRIu64 " has no text", id);
    if (id >= vocab->rows && map_get(&vocab->by_text, text) == NOT_FOUND)
        return VEC_PUSH(&vocab->beyond, text);
    if (map_get(&vocab->by_text, text) != id && !vocab_put(vocab, id, text, strlen(text)))
        return false;
    *entry = &vocab->entries[id];
    (*entry)->is_added = true;
    if ((*entry)->type == TOKEN_NORMAL)
        (*entry)->type = TOKEN_ADDED;
    return true;
}

/* The id is in the object, unless it is given. */
static bool read_added(struct vocab *vocab, struct json_span object, const char *id_text)
{
    AUTO_SETTINGS struct settings token = {0};
    struct entry *entry;
    uint64_t id;
    if (!settings_read(&token, object))
        return false;
    struct json json = config_open(settings_get(&token, "id"));
    if (id_text ? !parse_u64(id_text, &id) : !settings_has(&token, "id") || !json_u64(&json, &id))
        return FAIL(EINVAL, "an added token has no id");
    if (!add_token(vocab, id, vocab_string(vocab, settings_get(&token, "content")), &entry))
        return false;
    if (!entry)
        return true;
    if (settings_has(&token, "special") && entry->type == TOKEN_ADDED)
        entry->type = TOKEN_CONTROL;
    entry->normalized = settings_has(&token, "normalized");
    entry->lstrip = settings_has(&token, "lstrip");
    entry->rstrip = settings_has(&token, "rstrip");
    entry->single_word = settings_has(&token, "single_word");
    return true;
}

bool read_added_list(struct vocab *vocab, struct json_span list)
{
    if (!list.at)
        return true;
    struct json json = config_open(list);
    struct json_span token;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &token);)
        if (!read_added(vocab, token, NULL))
            return false;
    return json_finish(&json);
}

bool read_added_files(struct vocab *vocab)
{
    AUTO_BUF struct buf text = {0};
    AUTO_SETTINGS struct settings tokens = {0};
    /* transformers reads the older file only without the newer setting. */
    struct json_span by_id = settings_get(&vocab->settings, "added_tokens_decoder");
    const char *file = by_id.at ? TOKENIZER_SETTINGS_FILE : "added_tokens.json";
    if (by_id.at ? !settings_read(&tokens, by_id)
                 : !vocab_read_settings(vocab, file, &text, &tokens))
        return false;
    VEC_EACH (token, &tokens.entries) {
        struct json json = config_open(token->value);
        struct entry *entry;
        uint64_t id;
        const char *kept = arena_strdup(&vocab->arena, token->key);
        if (!kept || (by_id.at ? !read_added(vocab, token->value, kept)
                               : !json_u64(&json, &id) || !add_token(vocab, id, kept, &entry)))
            return FAIL_IN("%s", file);
    }
    return true;
}

static enum token_type type_of_added(const struct entry *entry)
{
    /* llama.cpp hides control tokens, but its parser of Gemma 4's answers needs these. */
    if (has_word("<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> "
                 "<tool_response|> <|\"|>",
                 entry->text))
        return TOKEN_ADDED;
    return matches_any("<|*|> <\uFF5C*\uFF5C> <unused*> <pad> <mask>", entry->text) ? TOKEN_CONTROL
                                                                                    : entry->type;
}

/* llama.cpp looks for an added token in the text as it is typed, and prints it as it is. */
static bool settle_space_marks(struct vocab *vocab, struct entry *entry)
{
    if (vocab->kind != VOCAB_PIECES || entry->type != TOKEN_ADDED ||
        !strstr(entry->text, SPACE_MARK))
        return true;
    if (!entry->normalized || !vocab->normalizes_spaces) {
        entry->type = TOKEN_NORMAL;
        return true;
    }
    AUTO_BUF struct buf spaced = {0};
    for (const char *at = entry->text; *at;) {
        bool is_mark = starts_with(at, SPACE_MARK);
        buf_add(&spaced, is_mark ? " " : at, 1);
        at += is_mark ? strlen(SPACE_MARK) : 1;
    }
    entry->text = buf_ok(&spaced) ? arena_strdup(&vocab->arena, spaced.data) : NULL;
    return entry->text;
}

static bool has_letters(const char *text)
{
    for (; *text; text++)
        if (*text & 0x80 || ((*text | 0x20) >= 'a' && (*text | 0x20) <= 'z'))
            return true;
    return false;
}

/* The setting of a token that llama.cpp would not follow, or NULL. */
static const char *find_misfit(const struct vocab *vocab, const struct entry *entry, bool strips)
{
    if (entry->single_word)
        return "single_word";
    if (vocab->kind == VOCAB_WORDS)
        return entry->normalized && entry->type == TOKEN_ADDED && has_letters(entry->text)
                   ? "normalized"
                   : NULL;
    return entry->lstrip                                             ? "lstrip"
           : entry->rstrip != (strips && token_strips_spaces(entry)) ? "rstrip"
                                                                     : NULL;
}

/* No prompt has a token that only pads, masks, or stands for the unknown. */
static bool is_in_prompts(const struct vocab *vocab, uint32_t id)
{
    const uint32_t *ids = vocab->ids;
    return vocab->entries[id].is_added && vocab->entries[id].type != TOKEN_NORMAL &&
           (id == ids[ROLE_BOS] || id == ids[ROLE_EOS] ||
            (id != ids[ROLE_PADDING] && id != ids[ROLE_MASK] && id != ids[ROLE_UNKNOWN]));
}

/* llama.cpp strips spaces only as Phi-3 does, and fails to load unless it finds these tokens. */
static bool is_like_phi_3(const struct vocab *vocab)
{
    static const char *const needed[] = {"</s>", "<s>", "<unk>", "<|endoftext|>"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (map_get(&vocab->by_text, needed[i]) == NOT_FOUND)
            return false;
    for (uint32_t id = 0; id < vocab->rows; id++)
        if (vocab->entries[id].rstrip && is_in_prompts(vocab, id))
            return true;
    return false;
}

bool settle_added(struct vocab *vocab, bool *strips_spaces)
{
    *strips_spaces = is_like_phi_3(vocab);
    for (uint32_t id = 0; id < vocab->rows; id++) {
        struct entry *entry = &vocab->entries[id];
        if (!entry->is_added)
            continue;
        entry->type = (uint8_t)type_of_added(entry);
        if (!settle_space_marks(vocab, entry))
            return false;
        const char *key =
            is_in_prompts(vocab, id) ? find_misfit(vocab, entry, *strips_spaces) : NULL;
        if (key)
            return FAIL(EINVAL,
                        "llama.cpp cannot follow the \"%s\" of the added token \"%.100s\"; if the "
                        "model does not depend on it, change it in tokenizer.json "
                        "and " TOKENIZER_SETTINGS_FILE,
                        key, entry->text);
    }
    return true;
}
