/* The tokens that begin and end a text, and their like. */
#include "base/text.h"
#include "vocab/internal.h"

/* llama.cpp stops at these whatever the keys say. */
#define KNOWN_STOPS                                                                      \
    "<|eot_id|> <|eom_id|> <|end_of_text|> <|im_end|> <|endoftext|> <|end|> <|return|> " \
    "<|call|> <end_of_turn> <eos> <turn|> <|tool_response>"

/* What the classes of transformers take if the settings do not say. */
static const char *const usual_texts[][ROLES][2] = {
    [VOCAB_BYTES] = {[ROLE_EOS] = {"<|endoftext|>"}},
    [VOCAB_PIECES] = {{"<bos>", "<s>"}, {"<eos>", "</s>"}, {"<unk>"}},
    [VOCAB_WORDS] = {{"[CLS]"}, {"[SEP]"}, {"[UNK]"}, {"[SEP]"}, {"[PAD]"}, {"[MASK]"}},
};

struct special {
    struct vocab *vocab;
    struct buf texts[3];
    struct settings map, config, generation; /* special_tokens_map.json, and the two configs */
    VEC(uint32_t) stops;
};

static void special_free(struct special *special)
{
    settings_free(&special->map);
    settings_free(&special->config);
    settings_free(&special->generation);
    for (size_t i = 0; i < COUNT_OF(special->texts); i++)
        buf_free(&special->texts[i]);
    free(special->stops.items);
}

static uint32_t make_special(struct vocab *vocab, const char *text)
{
    uint32_t id = text ? map_get(&vocab->by_text, text) : NOT_FOUND;
    struct entry *entry = id == NOT_FOUND ? NULL : &vocab->entries[id];
    if (entry && (entry->type == TOKEN_NORMAL || entry->type == TOKEN_ADDED)) {
        entry->type = TOKEN_CONTROL;
        entry->is_added = true;
    }
    return id;
}

/* A string, or {"content": string}. */
static bool find_named(struct vocab *vocab, struct json_span value, bool is_needed, uint32_t *id)
{
    AUTO_SETTINGS struct settings token = {0};
    if (value.at && *value.at == '{') {
        if (!settings_read(&token, value))
            return false;
        value = settings_get(&token, "content");
    }
    const char *text = vocab_string(vocab, value);
    *id = make_special(vocab, text);
    if (!text || !*text || *id != NOT_FOUND)
        return true;
    return is_needed
               ? FAIL(EINVAL, "the special token \"%.100s\" has no row in the embedding", text)
               : VEC_PUSH(&vocab->beyond, text);
}

/* transformers reads the map only for settings that do not list the added tokens. */
static struct json_span get_named(const struct special *special, const char *key)
{
    const struct settings *settings = &special->vocab->settings;
    struct json_span own = settings_get(settings, key), mapped = settings_get(&special->map, key);
    return mapped.at && !settings_get(settings, "added_tokens_decoder").at ? mapped : own;
}

static bool mark_others(struct special *special, const char *key)
{
    struct json_span list = get_named(special, key), value;
    if (!list.at || *list.at != '[')
        return true;
    struct json json = config_open(list);
    uint32_t id;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &value);)
        if (!find_named(special->vocab, value, false, &id))
            return false;
    return json_finish(&json);
}

static uint32_t id_in(const struct vocab *vocab, struct json_span value)
{
    struct json json = config_open(value);
    uint64_t id;
    return value.at && is_digit(*value.at) && json_u64(&json, &id) && id < vocab->rows
               ? (uint32_t)id
               : NOT_FOUND;
}

static bool add_stop(struct special *special, uint32_t id)
{
    return id == NOT_FOUND || VEC_PUSH(&special->stops, id);
}

/* The ids at which transformers ends a generation. */
static bool read_stops(struct special *special)
{
    struct json_span value = settings_get(&special->generation, "eos_token_id");
    if (!value.at)
        value = settings_get(&special->config, "eos_token_id");
    if (!value.at || *value.at != '[')
        return add_stop(special, id_in(special->vocab, value));
    struct json json = config_open(value);
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &value);)
        if (!add_stop(special, id_in(special->vocab, value)))
            return false;
    return json_finish(&json);
}

static bool find_role(struct special *special, enum role role)
{
    struct vocab *vocab = special->vocab;
    bool frames = role == ROLE_BOS || role == ROLE_EOS;
    const char *key = role_names[role].setting;
    if (frames && vocab->kind == VOCAB_WORDS)
        key = role == ROLE_BOS ? "cls_token" : "sep_token";
    uint32_t id;
    if (!find_named(vocab, get_named(special, key), frames, &id))
        return false;
    for (size_t i = 0; id == NOT_FOUND && i < COUNT_OF(usual_texts[0][0]); i++) {
        /* A trained piece may look like another family's special token. */
        const char *text = usual_texts[vocab->kind][role][i];
        uint32_t usual = text ? map_get(&vocab->by_text, text) : NOT_FOUND;
        if (usual != NOT_FOUND && !vocab->entries[usual].is_merged)
            id = make_special(vocab, text);
    }
    if (vocab->ids[role] == NOT_FOUND)
        vocab->ids[role] = id;
    return role != ROLE_EOS || add_stop(special, id);
}

/* llama.cpp has defaults for these, which in most vocabularies are ordinary tokens. */
static bool fill_in_roles(struct special *special)
{
    struct vocab *vocab = special->vocab;
    uint32_t *ids = vocab->ids;
    if (ids[ROLE_EOS] == NOT_FOUND && special->stops.count)
        ids[ROLE_EOS] = special->stops.items[0];
    if (ids[ROLE_BOS] == NOT_FOUND)
        ids[ROLE_BOS] = id_in(vocab, settings_get(&special->config, "bos_token_id"));
    if (ids[ROLE_BOS] == NOT_FOUND && !vocab->adds_bos)
        ids[ROLE_BOS] = ids[ROLE_EOS];
    if (vocab->kind == VOCAB_WORDS)
        ids[ROLE_SEPARATOR] = ids[ROLE_EOS];
    for (enum role role = 0; role <= (vocab->kind == VOCAB_WORDS ? ROLE_UNKNOWN : ROLE_EOS); role++)
        if (ids[role] == NOT_FOUND)
            return FAIL(EINVAL, "llama.cpp needs a \"%s\"; name one in tokenizer_config.json",
                        role_names[role].setting);
    if (vocab->kind == VOCAB_PIECES && ids[ROLE_UNKNOWN] != NOT_FOUND &&
        ids[ROLE_UNKNOWN] != ids[ROLE_EOS])
        vocab->entries[ids[ROLE_UNKNOWN]].type = TOKEN_UNKNOWN;
    return true;
}

/* A GGUF has no list of stops, but two more keys that end a generation. */
static bool put_stops(const struct special *special, struct metadata *keys, struct arena *arena)
{
    static const char *const spare[] = {GGML_KEY("eom_token_id"), GGML_KEY("eot_token_id")};
    const struct vocab *vocab = special->vocab;
    uint32_t taken[COUNT_OF(spare)] = {NOT_FOUND, NOT_FOUND};
    size_t count = 0;
    VEC_EACH (id, &special->stops) {
        const char *text = vocab->entries[*id].text;
        if (!text || *id == vocab->ids[ROLE_EOS] || *id == taken[0] || *id == taken[1] ||
            has_word(KNOWN_STOPS, text))
            continue;
        if (count == COUNT_OF(spare))
            return FAIL(EINVAL,
                        "llama.cpp would not stop at \"%.100s\", since a GGUF has room for only "
                        "three such tokens; shorten \"eos_token_id\" in " GENERATION_CONFIG_FILE,
                        text);
        taken[count] = *id;
        if (!metadata_set_integer(keys, spare[count++], VALUE_U32, *id, arena))
            return false;
    }
    return true;
}

bool put_special(struct vocab *vocab, struct metadata *keys, struct arena *arena)
{
    CLEANUP(special_free) struct special special = {vocab};
    if (!vocab_read_settings(vocab, "special_tokens_map.json", &special.texts[0], &special.map) ||
        !vocab_read_settings(vocab, CONFIG_FILE, &special.texts[1], &special.config) ||
        !vocab_read_settings(vocab, GENERATION_CONFIG_FILE, &special.texts[2],
                             &special.generation) ||
        !mark_others(&special, "additional_special_tokens") ||
        !mark_others(&special, "extra_special_tokens"))
        return false;
    for (enum role role = 0; role < ROLES; role++)
        if (!find_role(&special, role))
            return false;
    if ((vocab->kind != VOCAB_WORDS && !read_stops(&special)) || !fill_in_roles(&special))
        return false;
    for (enum role role = 0; role < ROLES; role++)
        if (vocab->ids[role] != NOT_FOUND &&
            !metadata_set_integer(keys, role_names[role].key, VALUE_U32, vocab->ids[role], arena))
            return false;
    bool adds_eos = vocab->adds_eos && vocab->kind != VOCAB_WORDS;
    return put_stops(&special, keys, arena) &&
           metadata_set_bool(keys, GGML_KEY("add_bos_token"), vocab->adds_bos) &&
           metadata_set_bool(keys, GGML_KEY("add_eos_token"), adds_eos);
}

typedef VEC(uint64_t) id_list;

static bool add_id(id_list *ids, uint64_t id)
{
    VEC_EACH (other, ids)
        if (*other == id)
            return true;
    return VEC_PUSH(ids, id);
}

/* With gpt-oss's tokens, <|end|> ends only a part of an answer. */
static bool add_known_stops(id_list *ids, const struct metadata *keys, uint64_t rows)
{
    enum { MOST_STOPS = 32 };
    AUTO_BUF struct buf text = {0};
    struct json tokens;
    uint64_t end = rows, parts = 0;
    if (!metadata_list(keys, GGML_KEY("tokens"), &tokens))
        return true;
    for (uint64_t id = 0; id < rows && ids->count < MOST_STOPS && json_element(&tokens); id++) {
        buf_truncate(&text, 0);
        if (!value_parse(&tokens, VALUE_STRING, &text) || !buf_ok(&text))
            return false;
        parts += has_word("<|return|> <|call|>", text.data);
        if (str_eq(text.data, "<|end|>"))
            end = id;
        else if (has_word(KNOWN_STOPS, text.data) && !add_id(ids, id))
            return false;
    }
    return end == rows || parts == 2 || add_id(ids, end);
}

bool vocab_write_stops(const struct metadata *keys, uint64_t rows, struct buf *json)
{
    static const char *const names[] = {GGML_KEY("eos_token_id"), GGML_KEY("eot_token_id"),
                                        GGML_KEY("eom_token_id")};
    AUTO_VEC id_list ids = {0};
    uint64_t id;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (metadata_count(keys, names[i], &id) && id < rows && !add_id(&ids, id))
            return false;
    if (!add_known_stops(&ids, keys, rows))
        return false;
    buf_str(json, !ids.count ? "null" : ids.count > 1 ? "[" : "");
    VEC_EACH (stop, &ids)
        buf_printf(json, "%s%" PRIu64, stop == ids.items ? "" : ", ", *stop);
    buf_str(json, ids.count > 1 ? "]" : "");
    return true;
}
