/* Writes the tokenizer that gives llama.cpp's tokens, for transformers. */
#include <math.h>

#include "base/text.h"
#include "vocab/internal.h"

#define MARK "\"" SPACE_MARK "\""
#define SPACES_TO_MARKS "{\"type\":\"Replace\",\"pattern\":{\"String\":\" \"},\"content\":" MARK "}"
#define BYTE_LEVEL "{\"type\":\"ByteLevel\",\"add_prefix_space\":false,\"trim_offsets\":false,"

static bool malformed(const char *key)
{
    return FAIL(EINVAL, "%s is missing, or does not fit the tokens", key);
}

/* Back from llama.cpp's marks to WordPiece's. */
static void respell_word(struct buf *out, const char *text, enum token_type type)
{
    bool begins = starts_with(text, SPACE_MARK) && text[strlen(SPACE_MARK)];
    /* Older converters left every token in brackets as it was. */
    bool goes_on = !begins && type == TOKEN_NORMAL && !(*text == '[' && ends_with(text, "]"));
    buf_str(out, goes_on ? "##" : "");
    buf_str(out, begins ? text + strlen(SPACE_MARK) : text);
}

static bool next_real(struct json *list, bool is_given, const char *key, double *value)
{
    return !is_given || (json_element(list) && value_parse_real(list, value)) || malformed(key);
}

static bool read_entries(struct vocab *vocab, const struct metadata *keys)
{
    AUTO_BUF struct buf text = {0}, word = {0};
    struct json tokens, types, scores;
    bool has_types = metadata_list(keys, GGML_KEY("token_type"), &types);
    bool has_scores = metadata_list(keys, GGML_KEY("scores"), &scores);
    metadata_list(keys, GGML_KEY("tokens"), &tokens);
    for (uint32_t id = 0; id < vocab->rows && json_element(&tokens); id++) {
        double type = TOKEN_NORMAL, score = 0;
        buf_truncate(&text, 0);
        if (!value_parse(&tokens, VALUE_STRING, &text) || !buf_ok(&text) ||
            !next_real(&types, has_types, GGML_KEY("token_type"), &type) ||
            !next_real(&scores, has_scores, GGML_KEY("scores"), &score))
            return false;
        if (!utf8_valid(text.data))
            return FAIL(ENOTSUP, "the token %" PRIu32 " is no UTF-8, as tokenizer.json needs", id);
        enum token_type known =
            type >= 1 && type <= TOKEN_BYTE ? (enum token_type)type : TOKEN_UNUSED;
        buf_truncate(&word, 0);
        if (vocab->kind == VOCAB_WORDS && text.length)
            respell_word(&word, text.data, known);
        else
            buf_add(&word, text.data, text.length);
        bool is_filler = known == TOKEN_UNUSED && starts_with(text.data, "[PAD");
        if (!buf_ok(&word) || (!is_filler && !vocab_put(vocab, id, word.data, word.length)))
            return false;
        vocab->entries[id].type = (uint8_t)known;
        vocab->entries[id].score = isnan(score) ? 0 : (float)score;
    }
    return true;
}

static bool read_roles(struct vocab *vocab, const struct metadata *keys)
{
    static const uint32_t usual[][ROLES] = {
        [VOCAB_PIECES] = {1, 2, 0, NOT_FOUND, NOT_FOUND, NOT_FOUND},
        [VOCAB_WORDS] = {101, NOT_FOUND, 100, 102, 0, 103}};
    for (enum role role = 0; role < ROLES; role++) {
        uint64_t id = vocab->kind == VOCAB_BYTES ? NOT_FOUND : usual[vocab->kind][role];
        metadata_count(keys, role_names[role].key, &id);
        if (id >= vocab->rows || !vocab->entries[id].text)
            continue;
        vocab->ids[role] = (uint32_t)id;
        if (vocab->kind == VOCAB_WORDS)
            vocab->entries[id].type = TOKEN_CONTROL;
    }
    vocab->adds_bos |= vocab->kind == VOCAB_PIECES;
    metadata_bool(keys, GGML_KEY("add_bos_token"), &vocab->adds_bos);
    metadata_bool(keys, GGML_KEY("add_eos_token"), &vocab->adds_eos);
    metadata_bool(keys, GGML_KEY("add_space_prefix"), &vocab->adds_space);
    if (vocab->kind == VOCAB_WORDS) {
        vocab->adds_bos = vocab->adds_eos = true;
        vocab->ids[ROLE_EOS] = vocab->ids[ROLE_SEPARATOR];
    }
    bool needs[] = {vocab->adds_bos, vocab->adds_eos, vocab->kind == VOCAB_WORDS};
    for (size_t role = 0; role < COUNT_OF(needs); role++)
        if (needs[role] && vocab->ids[role] == NOT_FOUND)
            return malformed(role_names[role].key);
    return true;
}

static void put_comma(struct buf *out)
{
    if (out->length && !strchr("[{", out->data[out->length - 1]))
        buf_char(out, ',');
}

static void put_text(struct buf *out, const char *before, const char *text, const char *after)
{
    buf_str(out, before);
    buf_json_stored(out, text);
    buf_str(out, after);
}

static const char *text_of(const struct vocab *vocab, enum role role)
{
    return vocab->entries[vocab->ids[role]].text;
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_added(struct buf *out, const struct vocab *vocab, bool strips_spaces)
{
    buf_str(out, "\"added_tokens\":[");
    for (uint32_t id = 0; id < vocab->rows; id++) {
        const struct entry *entry = &vocab->entries[id];
        if (!entry->text || entry->type < TOKEN_UNKNOWN || entry->type > TOKEN_ADDED)
            continue;
        put_comma(out);
        buf_printf(out, "\n{\"id\":%" PRIu32, id);
        put_text(out, ",\"content\":", entry->text, ",\"single_word\":false,\"lstrip\":false,");
        buf_printf(out, "\"rstrip\":%s,\"normalized\":false,\"special\":%s}",
                   truth(strips_spaces && token_strips_spaces(entry)),
                   truth(entry->type != TOKEN_ADDED));
    }
    buf_str(out, "],\n");
}

static void put_byte_steps(struct buf *out, const struct vocab *vocab)
{
    const struct splitting *splitting = &vocab->splitting;
    buf_printf(out,
               "\"normalizer\":%s,\n\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[",
               vocab->composes ? "{\"type\":\"NFC\"}" : "null");
    for (size_t i = 0; i < MOST_SPLITS && splitting->patterns[i]; i++)
        put_text(out, "{\"type\":\"Split\",\"pattern\":{\"Regex\":", splitting->patterns[i],
                 "},\"behavior\":\"Isolated\",\"invert\":false},");
    buf_str(out,
            BYTE_LEVEL "\"use_regex\":false}]},\n\"decoder\":" BYTE_LEVEL "\"use_regex\":true},\n");
}

static void put_piece_steps(struct buf *out, bool adds_space)
{
    buf_printf(out,
               "\"normalizer\":{\"type\":\"Sequence\",\"normalizers\":[%s" SPACES_TO_MARKS "]},\n"
               "\"pre_tokenizer\":null,\n\"decoder\":{\"type\":\"Sequence\",\"decoders\":["
               "{\"type\":\"Replace\",\"pattern\":{\"String\":" MARK "},\"content\":\" \"},"
               "{\"type\":\"ByteFallback\"},{\"type\":\"Fuse\"}%s]},\n",
               adds_space ? "{\"type\":\"Prepend\",\"prepend\":" MARK "}," : "",
               adds_space ? ",{\"type\":\"Strip\",\"content\":\" \",\"start\":1,\"stop\":0}" : "");
}

static void put_word_steps(struct buf *out, const struct metadata *keys)
{
    bool lowers = true;
    metadata_bool(keys, GGML_KEY("normalizer.lowercase"), &lowers);
    bool strips = lowers;
    metadata_bool(keys, GGML_KEY("normalizer.strip_accents"), &strips);
    buf_printf(out,
               "\"normalizer\":{\"type\":\"BertNormalizer\",\"clean_text\":true,"
               "\"handle_chinese_chars\":true,\"strip_accents\":%s,\"lowercase\":%s},\n"
               "\"pre_tokenizer\":{\"type\":\"BertPreTokenizer\"},\n"
               "\"decoder\":{\"type\":\"WordPiece\",\"prefix\":\"##\",\"cleanup\":true},\n",
               truth(strips), truth(lowers));
}

/* Text 0 stands alone or comes first, and text 1 is the second of a pair. */
static void put_framed(struct buf *out, const struct vocab *vocab, int text)
{
    char end[] = ",\"type_id\":0}}";
    end[strlen(",\"type_id\":")] = (char)('0' + text);
    if (vocab->adds_bos && !(text && vocab->kind == VOCAB_WORDS)) {
        put_text(out, "{\"SpecialToken\":{\"id\":", text_of(vocab, ROLE_BOS), end);
        buf_char(out, ',');
    }
    put_text(out, "{\"Sequence\":{\"id\":", text ? "B" : "A", end);
    if (vocab->adds_eos)
        put_text(out, ",{\"SpecialToken\":{\"id\":", text_of(vocab, ROLE_EOS), end);
}

static void put_frame(struct buf *out, const struct vocab *vocab)
{
    buf_str(out, "\"post_processor\":{\"type\":\"TemplateProcessing\",\"single\":[");
    put_framed(out, vocab, 0);
    buf_str(out, "],\"pair\":[");
    put_framed(out, vocab, 0);
    buf_char(out, ',');
    put_framed(out, vocab, 1);
    buf_str(out, "],\"special_tokens\":{");
    for (enum role role = ROLE_BOS; role <= ROLE_EOS; role++) {
        if (!(role == ROLE_BOS ? vocab->adds_bos : vocab->adds_eos))
            continue;
        put_comma(out);
        put_text(out, "", text_of(vocab, role), ":{\"id\":");
        put_text(out, "", text_of(vocab, role), ",\"tokens\":[");
        put_text(out, "", text_of(vocab, role), "],");
        buf_printf(out, "\"ids\":[%" PRIu32 "]}", vocab->ids[role]);
    }
    buf_str(out, "}},\n");
}

static bool put_merge(struct buf *out, const char *left, size_t length, const char *right)
{
    put_comma(out);
    buf_str(out, "\n[");
    bool is_text = buf_json_bytes(out, left, length);
    put_text(out, ",", right, "]");
    return is_text || malformed(GGML_KEY("merges"));
}

static bool put_listed_merges(struct buf *out, const struct vocab *vocab,
                              const struct metadata *keys)
{
    AUTO_BUF struct buf merge = {0}, joined = {0};
    struct json list;
    if (!metadata_list(keys, GGML_KEY("merges"), &list))
        return malformed(GGML_KEY("merges"));
    while (json_element(&list)) {
        buf_truncate(&merge, 0);
        buf_truncate(&joined, 0);
        if (!value_parse(&list, VALUE_STRING, &merge) || !buf_ok(&merge))
            return false;
        char *space = *merge.data ? strchr(merge.data + 1, ' ') : NULL;
        if (!space)
            return malformed(GGML_KEY("merges"));
        *space = '\0';
        buf_str(&joined, merge.data);
        buf_str(&joined, space + 1);
        if (!buf_ok(&joined))
            return false;
        /* tokenizer.json is refused for a merge of what is no token. */
        const char *parts[] = {merge.data, space + 1, joined.data};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (map_get(&vocab->by_text, parts[i]) == NOT_FOUND)
                return FAIL(ENOTSUP, "a merge has \"%.100s\", which is no token", parts[i]);
        if (!put_merge(out, merge.data, (size_t)(space - merge.data), space + 1))
            return false;
    }
    return true;
}

struct scored_merge {
    float score;
    uint32_t id;
    uint16_t cut, rest;
};

/* Of equals llama.cpp takes the leftmost, which has mostly grown the longest left half. */
static int compare_merges(const void *left, const void *right)
{
    const struct scored_merge *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->cut != b->cut     ? b->cut - a->cut
           : a->rest != b->rest ? b->rest - a->rest
                                : compare_u64(a->id, b->id);
}

static bool put_scored_merges(struct buf *out, const struct vocab *vocab)
{
    AUTO_VEC VEC(struct scored_merge) merges = {0};
    for (uint32_t id = 0; id < vocab->rows; id++) {
        const struct entry *entry = &vocab->entries[id];
        if (!entry->text || entry->type != TOKEN_NORMAL)
            continue;
        for (size_t cut = 0; (cut = vocab_next_cut(vocab, entry->text, cut));)
            if (!VEC_PUSH(&merges, (struct scored_merge){entry->score, id, (uint16_t)cut,
                                                         (uint16_t)strlen(entry->text + cut)}))
                return false;
    }
    VEC_SORT(&merges, compare_merges);
    VEC_EACH (merge, &merges) {
        const char *text = vocab->entries[merge->id].text;
        if (!put_merge(out, text, merge->cut, text + merge->cut))
            return false;
    }
    return true;
}

static bool put_model(struct buf *out, const struct vocab *vocab, const struct metadata *keys)
{
    if (vocab->kind == VOCAB_WORDS)
        buf_str(out, "\"model\":{\"type\":\"WordPiece\",\"continuing_subword_prefix\":\"##\","
                     "\"max_input_chars_per_word\":100,");
    else
        buf_printf(out, "\"model\":{\"type\":\"BPE\",\"byte_fallback\":%s,\"ignore_merges\":%s,",
                   truth(vocab->kind == VOCAB_PIECES), truth(vocab->splitting.ignores_merges));
    if (vocab->kind != VOCAB_BYTES && vocab->ids[ROLE_UNKNOWN] != NOT_FOUND)
        put_text(out, "\"unk_token\":", text_of(vocab, ROLE_UNKNOWN), ",");
    buf_str(out, "\"vocab\":{");
    for (uint32_t id = 0; id < vocab->rows; id++) {
        if (!vocab->entries[id].text)
            continue;
        put_comma(out);
        put_text(out, "\n", vocab->entries[id].text, ":");
        buf_u64(out, id);
    }
    buf_str(out, vocab->kind == VOCAB_WORDS ? "}" : "},\n\"merges\":[");
    if (vocab->kind != VOCAB_WORDS &&
        !(vocab->has_scores ? put_scored_merges(out, vocab) : put_listed_merges(out, vocab, keys)))
        return false;
    buf_str(out, vocab->kind == VOCAB_WORDS ? "}" : "]}");
    return true;
}

static bool put_tokenizer(struct buf *out, const struct vocab *vocab, const struct metadata *keys)
{
    buf_str(out, "{\"version\":\"1.0\",\"truncation\":null,\"padding\":null,\n");
    put_added(out, vocab, name_strips_spaces(metadata_text(keys, "general.name")));
    if (vocab->kind == VOCAB_BYTES)
        put_byte_steps(out, vocab);
    else if (vocab->kind == VOCAB_PIECES)
        put_piece_steps(out, vocab->adds_space);
    else
        put_word_steps(out, keys);
    put_frame(out, vocab);
    bool ok = put_model(out, vocab, keys);
    buf_str(out, "}\n");
    return ok && buf_ok(out);
}

static const char *name_of_template(const struct pair *pair)
{
    if (pair->type != METADATA_TEXT)
        return NULL;
    return str_eq(pair->key, TEMPLATE_KEY)            ? "default"
           : starts_with(pair->key, TEMPLATE_KEY ".") ? pair->key + strlen(TEMPLATE_KEY ".")
                                                      : NULL;
}

static void put_chat_templates(struct buf *out, const struct metadata *keys)
{
    const char *only = metadata_text(keys, TEMPLATE_KEY);
    size_t count = 0;
    VEC_EACH (pair, &keys->pairs)
        count += name_of_template(pair) != NULL;
    if (count == 1 && only)
        put_text(out, ",\n  \"chat_template\": ", only, "");
    if (count == (only != NULL))
        return;
    buf_str(out, ",\n  \"chat_template\": [");
    VEC_EACH (pair, &keys->pairs) {
        if (!name_of_template(pair))
            continue;
        put_comma(out);
        put_text(out, "\n    {\"name\": ", name_of_template(pair), ", \"template\": ");
        put_text(out, "", pair->value, "}");
    }
    buf_str(out, "\n  ]");
}

static bool put_settings(struct buf *out, const struct vocab *vocab, const struct metadata *keys)
{
    /* Any other class would replace the steps of tokenizer.json by its own. */
    buf_str(out, "{\n  \"tokenizer_class\": \"PreTrainedTokenizerFast\",\n"
                 "  \"clean_up_tokenization_spaces\": false");
    for (enum role role = 0; role < ROLES; role++) {
        bool is_word = vocab->kind == VOCAB_WORDS;
        /* Naming an ordinary token would make transformers cut it out of every text. */
        if (vocab->ids[role] == NOT_FOUND || (is_word && role == ROLE_EOS) ||
            (vocab->entries[vocab->ids[role]].type == TOKEN_NORMAL && role != ROLE_EOS))
            continue;
        put_text(out, ",\n  ", is_word && role == ROLE_BOS ? "cls_token" : role_names[role].setting,
                 ": ");
        put_text(out, "", text_of(vocab, role), "");
    }
    if (vocab->kind == VOCAB_WORDS)
        buf_str(
            out,
            ",\n  \"model_input_names\": [\"input_ids\", \"token_type_ids\", \"attention_mask\"]");
    put_chat_templates(out, keys);
    buf_str(out, "\n}\n");
    return buf_ok(out);
}

static bool read_model(struct vocab *vocab, const struct metadata *keys, const char *model)
{
    const char *pre = metadata_text(keys, GGML_KEY("pre"));
    if (!has_word("gpt2 llama gemma4 bert", model))
        return FAIL(ENOTSUP, "stfs cannot write a tokenizer.json for the tokenizer \"%.40s\"",
                    model);
    vocab->kind = str_eq(model, "gpt2")   ? VOCAB_BYTES
                  : str_eq(model, "bert") ? VOCAB_WORDS
                                          : VOCAB_PIECES;
    vocab->has_scores = vocab->adds_space = str_eq(model, "llama");
    if (vocab->kind != VOCAB_BYTES)
        return true;
    const struct splitting *splitting = pre ? splitting_named(pre) : NULL;
    if (!splitting)
        return FAIL(ENOTSUP, "stfs cannot write a tokenizer.json for the pre-tokenizer \"%.40s\"",
                    pre ? pre : "default");
    vocab->splitting = *splitting;
    vocab->composes = starts_with(splitting->names, "qwen");
    metadata_bool(keys, GGML_KEY("normalizer.nfc"), &vocab->composes);
    /* The two go together in llama.cpp's defaults. */
    vocab->adds_bos = splitting->ignores_merges;
    return true;
}

bool vocab_from_gguf(const struct metadata *keys, struct vocab_texts *texts)
{
    *texts = (struct vocab_texts){0};
    const char *model = metadata_text(keys, GGML_KEY("model"));
    uint64_t rows;
    if (!model || !metadata_list_length(keys, GGML_KEY("tokens"), &rows))
        return FAIL(ENOENT, "the file has no tokenizer");
    CLEANUP(vocab_free) struct vocab vocab;
    return vocab_begin(&vocab, rows) && read_model(&vocab, keys, model) &&
           read_entries(&vocab, keys) && read_roles(&vocab, keys) &&
           put_tokenizer(&texts->tokenizer, &vocab, keys) &&
           put_settings(&texts->settings, &vocab, keys);
}

void vocab_texts_free(struct vocab_texts *texts)
{
    buf_free(&texts->tokenizer);
    buf_free(&texts->settings);
}
