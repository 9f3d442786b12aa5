/* Reads tokenizer.json. */
#include "base/text.h"
#include "vocab/internal.h"

bool read_ids(struct vocab *vocab, struct json_span object)
{
    struct json json = config_open(object);
    struct json_span token;
    uint64_t id;
    for (json_enter(&json, '{'); json_member(&json, &token) && json_u64(&json, &id);)
        if (!vocab_put_json(vocab, id, token))
            return false;
    return json_finish(&json);
}

/* "a b", or ["a", "b"] */
static bool read_merge(struct vocab *vocab, struct json *json, struct buf *both)
{
    struct json_span left, right;
    buf_truncate(both, 0);
    if (json_peek(json) != '[') {
        if (!json_string(json, &left))
            return false;
        json_decode_bytes(left, both);
        return vocab_merge_spaced(vocab, both);
    }
    if (!json_enter(json, '[') || !json_element(json) || !json_string(json, &left) ||
        !json_element(json) || !json_string(json, &right) || json_element(json))
        return FAIL(EINVAL, "a merge is not two tokens");
    json_decode_bytes(left, both);
    size_t cut = both->length;
    json_decode_bytes(right, both);
    return vocab_merge(vocab, both, cut);
}

static bool read_merges(struct vocab *vocab, struct json_span list)
{
    struct json json = config_open(list);
    for (json_enter(&json, '['); json_element(&json);)
        if (!read_merge(vocab, &json, &vocab->scratch))
            return false;
    return json_finish(&json);
}

static bool read_kind(struct vocab *vocab, const struct settings *model)
{
    /* The oldest files do not give the type. */
    bool is_typed = settings_has(model, "type"), has_merges = settings_get(model, "merges").at;
    if (is_typed ? settings_is(model, "type", "WordPiece")
                 : settings_has(model, "max_input_chars_per_word")) {
        vocab->kind = VOCAB_WORDS;
        return settings_is(model, "continuing_subword_prefix", "##") ||
               refuse_setting(model, "continuing_subword_prefix");
    }
    const char *type = vocab_string(vocab, settings_get(model, "type"));
    if (!has_merges || (is_typed && !settings_is(model, "type", "BPE")))
        return FAIL(EINVAL, "stfs converts WordPiece, and BPE with its merges, but this is %.40s",
                    type ? type : "neither");
    vocab->kind = settings_has(model, "byte_fallback") ? VOCAB_PIECES : VOCAB_BYTES;
    vocab->has_unknown = settings_has(model, "unk_token");
    vocab->splitting.ignores_merges = settings_has(model, "ignore_merges");
    return require_off(model, "continuing_subword_prefix end_of_word_suffix") &&
           (settings_is_literal(model, "dropout", "0.0") || require_off(model, "dropout"));
}

static bool check_known(const struct settings *settings, const char *keys)
{
    VEC_EACH (setting, &settings->entries)
        if (!has_word(keys, setting->key) && settings_has(settings, setting->key))
            return refuse_setting(settings, setting->key);
    return true;
}

bool read_fast(struct vocab *vocab, const struct buf *text)
{
    AUTO_SETTINGS struct settings file = {0}, model = {0};
    if (!settings_read(&file, config_span(text)) ||
        !settings_read(&model, settings_object(&file, "model")) || !read_kind(vocab, &model) ||
        !check_known(&file, "version truncation padding added_tokens normalizer pre_tokenizer "
                            "post_processor decoder model") ||
        !check_known(&model, "type vocab merges dropout unk_token fuse_unk byte_fallback "
                             "ignore_merges continuing_subword_prefix end_of_word_suffix "
                             "max_input_chars_per_word"))
        return false;
    if (!settings_object(&model, "vocab").at)
        return FAIL(EINVAL, "it has no vocabulary");
    if (!read_steps(vocab, &file) || !read_ids(vocab, settings_object(&model, "vocab")) ||
        (vocab->kind != VOCAB_WORDS && !read_merges(vocab, settings_get(&model, "merges"))) ||
        !read_added_list(vocab, settings_get(&file, "added_tokens")))
        return false;
    const char *unknown = vocab_string(vocab, settings_get(&model, "unk_token"));
    if (unknown)
        vocab->ids[ROLE_UNKNOWN] = map_get(&vocab->by_text, unknown);
    return true;
}
