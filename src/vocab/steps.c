/* The normalizer, pre-tokenizer and post-processor of tokenizer.json. */
#include "base/text.h"
#include "vocab/internal.h"

enum { MOST_NESTING = 4 };

struct steps {
    struct vocab *vocab;
    size_t splits;
    bool has_bytes, has_marks, has_bert_normalizer, has_bert_words, drops_rest;
};

static bool has_text(struct steps *steps, const struct settings *step, const char *key,
                     const char *text)
{
    const char *found = vocab_string(steps->vocab, settings_get(step, key));
    return (found && str_eq(found, text)) || refuse_setting(step, key);
}

static bool is_on_by_default(const struct settings *step, const char *key)
{
    return !settings_is_literal(step, key, "false");
}

/* `kind` is "String" or "Regex". */
static const char *pattern_of(struct steps *steps, const struct settings *step, const char *kind)
{
    AUTO_SETTINGS struct settings pattern = {0};
    return settings_read(&pattern, settings_object(step, "pattern"))
               ? vocab_string(steps->vocab, settings_get(&pattern, kind))
               : NULL;
}

static bool has_space_as_pattern(struct steps *steps, const struct settings *step)
{
    const char *pattern = pattern_of(steps, step, "String");
    return (pattern && str_eq(pattern, " ")) || refuse_setting(step, "pattern");
}

static bool take_harmless(struct steps *steps, const struct settings *step)
{
    return true;
}

static bool take_nfc(struct steps *steps, const struct settings *step)
{
    steps->vocab->composes = true;
    return true;
}

static bool take_prepend(struct steps *steps, const struct settings *step)
{
    if (steps->vocab->adds_space)
        return refuse_setting(step, "prepend");
    steps->vocab->adds_space = true;
    return has_text(steps, step, "prepend", SPACE_MARK);
}

static bool take_replace(struct steps *steps, const struct settings *step)
{
    steps->has_marks = steps->vocab->normalizes_spaces = true;
    return has_space_as_pattern(steps, step) && has_text(steps, step, "content", SPACE_MARK);
}

static bool take_bert_normalizer(struct steps *steps, const struct settings *step)
{
    static const char *const needed[] = {"lowercase", "strip_accents", "clean_text",
                                         "handle_chinese_chars"};
    steps->has_bert_normalizer = true;
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!is_on_by_default(step, needed[i]))
            return refuse_setting(step, needed[i]);
    return true;
}

static bool take_bert_words(struct steps *steps, const struct settings *step)
{
    steps->has_bert_words = true;
    return true;
}

static bool take_metaspace(struct steps *steps, const struct settings *step)
{
    steps->has_marks = true;
    steps->vocab->adds_space |=
        is_on_by_default(step, "add_prefix_space") && !settings_is(step, "prepend_scheme", "never");
    steps->vocab->splits_at_spaces |= is_on_by_default(step, "split");
    return has_text(steps, step, "replacement", SPACE_MARK);
}

static bool take_split_at_spaces(struct steps *steps, const struct settings *step)
{
    /* It does nothing once the spaces are gone. */
    return (steps->has_marks || refuse_setting(step, "type")) &&
           has_space_as_pattern(steps, step) && require_off(step, "invert");
}

static bool add_split(struct steps *steps, const char *pattern)
{
    if (steps->has_bytes || steps->splits == MOST_SPLITS)
        return FAIL(EINVAL, "llama.cpp has no tokenizer with such a sequence of splits");
    steps->vocab->splitting.patterns[steps->splits++] = pattern;
    return true;
}

static bool take_split(struct steps *steps, const struct settings *step)
{
    const char *pattern = pattern_of(steps, step, "Regex");
    if (!pattern)
        return refuse_setting(step, "pattern");
    if (settings_is(step, "behavior", "Removed") && settings_has(step, "invert"))
        steps->drops_rest = true;
    else if (!settings_is(step, "behavior", "Isolated"))
        return refuse_setting(step, "behavior");
    /* A line end may be written as itself. */
    AUTO_BUF struct buf plain = {0};
    for (; *pattern; pattern++)
        if (*pattern == '\r' || *pattern == '\n')
            buf_str(&plain, *pattern == '\r' ? "\\r" : "\\n");
        else
            buf_char(&plain, *pattern);
    pattern = buf_ok(&plain) ? arena_strdup(&steps->vocab->arena, plain.data) : NULL;
    return pattern && add_split(steps, pattern);
}

static bool take_digits(struct steps *steps, const struct settings *step)
{
    return add_split(steps, settings_has(step, "individual_digits") ? "\\p{N}" : "\\p{N}+");
}

static bool take_byte_level(struct steps *steps, const struct settings *step)
{
    if (steps->has_bytes)
        return refuse_setting(step, "type");
    bool ok = require_off(step, "add_prefix_space") &&
              (!is_on_by_default(step, "use_regex") || add_split(steps, gpt2_pattern));
    steps->has_bytes = true;
    return ok;
}

/* Reads [id] or ["text", id], and makes that the token which goes before or behind a text. */
static bool frame_with(struct steps *steps, enum role role, struct json_span list)
{
    struct vocab *vocab = steps->vocab;
    bool *is_added = role == ROLE_BOS ? &vocab->adds_bos : &vocab->adds_eos;
    struct json json = config_open(list);
    uint64_t id;
    if (*is_added || !list.at || !json_enter(&json, '[') || !json_element(&json) ||
        (json_peek(&json) == '"' && !(json_skip(&json, NULL) && json_element(&json))) ||
        !json_u64(&json, &id) || json_element(&json))
        return FAIL(EINVAL, "llama.cpp puts at most one token before a text, and one behind it");
    if (id >= vocab->rows)
        return FAIL(EINVAL, "it adds the id %" PRIu64 ", which has no row in the embedding", id);
    *is_added = true;
    vocab->ids[role] = (uint32_t)id;
    return true;
}

static bool take_bert_frame(struct steps *steps, const struct settings *step)
{
    return frame_with(steps, ROLE_BOS, settings_get(step, "cls")) &&
           frame_with(steps, ROLE_EOS, settings_get(step, "sep"));
}

/* {"SpecialToken": {"id": NAME}}, or {"Sequence": ...} for the text */
static bool take_template_item(struct steps *steps, const struct settings *tokens,
                               struct json_span value, size_t *texts)
{
    AUTO_SETTINGS struct settings item = {0}, special = {0}, token = {0};
    if (!settings_read(&item, value) ||
        !settings_read(&special, settings_object(&item, "SpecialToken")))
        return false;
    if (settings_has(&item, "Sequence")) {
        ++*texts;
        return true;
    }
    const char *name = vocab_string(steps->vocab, settings_get(&special, "id"));
    return settings_read(&token, settings_object(tokens, name ? name : "")) &&
           frame_with(steps, *texts ? ROLE_EOS : ROLE_BOS, settings_get(&token, "ids"));
}

static bool take_template(struct steps *steps, const struct settings *step)
{
    AUTO_SETTINGS struct settings tokens = {0};
    if (!settings_has(step, "single"))
        return refuse_setting(step, "single");
    if (!settings_read(&tokens, settings_object(step, "special_tokens")))
        return false;
    struct json json = config_open(settings_get(step, "single"));
    struct json_span item;
    size_t texts = 0;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &item);)
        if (!take_template_item(steps, &tokens, item, &texts))
            return false;
    return json_finish(&json) && (texts == 1 || refuse_setting(step, "single"));
}

enum stage { NORMALIZER, PRE_TOKENIZER, POST_PROCESSOR, STAGES };

static const struct {
    const char *key, *list;
} stages[STAGES] = {{"normalizer", "normalizers"},
                    {"pre_tokenizer", "pretokenizers"},
                    {"post_processor", "processors"}};

static const struct rule {
    enum stage stage;
    enum vocab_kind kind;
    const char *type;
    bool (*take)(struct steps *steps, const struct settings *step);
} rules[] = {
    {NORMALIZER, VOCAB_BYTES, "NFC", take_nfc},
    {PRE_TOKENIZER, VOCAB_BYTES, "Split", take_split},
    {PRE_TOKENIZER, VOCAB_BYTES, "Digits", take_digits},
    {PRE_TOKENIZER, VOCAB_BYTES, "ByteLevel", take_byte_level},
    {POST_PROCESSOR, VOCAB_BYTES, "ByteLevel", take_harmless},
    {POST_PROCESSOR, VOCAB_BYTES, "TemplateProcessing", take_template},
    {POST_PROCESSOR, VOCAB_BYTES, "RobertaProcessing", take_bert_frame},

    {NORMALIZER, VOCAB_PIECES, "Prepend", take_prepend},
    {NORMALIZER, VOCAB_PIECES, "Replace", take_replace},
    {PRE_TOKENIZER, VOCAB_PIECES, "Metaspace", take_metaspace},
    {PRE_TOKENIZER, VOCAB_PIECES, "Split", take_split_at_spaces},
    {POST_PROCESSOR, VOCAB_PIECES, "TemplateProcessing", take_template},

    {NORMALIZER, VOCAB_WORDS, "BertNormalizer", take_bert_normalizer},
    {PRE_TOKENIZER, VOCAB_WORDS, "BertPreTokenizer", take_bert_words},
    {POST_PROCESSOR, VOCAB_WORDS, "TemplateProcessing", take_template},
    {POST_PROCESSOR, VOCAB_WORDS, "BertProcessing", take_bert_frame},
};

static bool take_step(struct steps *steps, enum stage stage, struct json_span value, int depth)
{
    AUTO_SETTINGS struct settings step = {0};
    if (!settings_read(&step, value))
        return false;
    struct json_span list = settings_get(&step, stages[stage].list);
    if (settings_is(&step, "type", "Sequence") && list.at && depth < MOST_NESTING) {
        struct json json = config_open(list);
        for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &value);)
            if (!take_step(steps, stage, value, depth + 1))
                return false;
        return json_finish(&json);
    }
    bool is_for_pieces = false;
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->stage != stage || !settings_is(&step, "type", rule->type))
            continue;
        if (rule->kind == steps->vocab->kind)
            return rule->take(steps, &step) || FAIL_IN("%s", rule->type);
        is_for_pieces |= rule->kind == VOCAB_PIECES;
    }
    refuse_setting(&step, "type");
    return is_for_pieces && FAIL_HINT("that step needs a BPE model with \"byte_fallback\"");
}

/* What llama.cpp always does, but these steps do not, or NULL. */
static const char *find_missing(const struct steps *steps)
{
    const struct vocab *vocab = steps->vocab;
    if (vocab->kind == VOCAB_PIECES)
        return steps->has_marks ? NULL : "turns spaces into " SPACE_MARK;
    if (vocab->kind == VOCAB_BYTES && !steps->has_bytes)
        return "has a ByteLevel step, or else byte_fallback";
    /* A pattern that stands alone matches all of a text, so it leaves no rest. */
    if (vocab->kind == VOCAB_BYTES)
        return steps->drops_rest && steps->splits > 1 ? "keeps what a Split does not match" : NULL;
    if (!steps->has_bert_normalizer || !steps->has_bert_words)
        return "has a BertNormalizer and a BertPreTokenizer";
    return vocab->adds_bos && vocab->adds_eos ? NULL : "puts a text between two special tokens";
}

bool read_steps(struct vocab *vocab, const struct settings *file)
{
    struct steps steps = {vocab};
    for (enum stage stage = 0; stage < STAGES; stage++) {
        struct json_span value = settings_get(file, stages[stage].key);
        if (value.at && !take_step(&steps, stage, value, 0))
            return FAIL_IN("%s", stages[stage].key);
    }
    const char *missing = find_missing(&steps);
    return !missing || FAIL(EINVAL, "llama.cpp needs such a tokenizer to be one that %s", missing);
}
