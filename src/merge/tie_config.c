#include "merge/tie_config.h"

#include "arch/config.h"

#define TIE_KEY "tie_word_embeddings"
#define TEXT_KEY "text_config"

static bool open_masked(struct json *json, struct buf *masked, const struct buf *text)
{
    buf_add(masked, text->data, text->length);
    if (!buf_ok(masked))
        return false;
    config_mask_nonfinite(masked);
    *json = json_open_typed(masked->data, masked->length);
    return true;
}

static bool mentions(struct json_span classes, const char *mark)
{
    return memmem(classes.at, classes.length, mark, strlen(mark));
}

static void read_classes(struct tie_config *config, struct json_span classes)
{
    static const char *const heads[] = {"CausalLM",    "LMHead",     "MaskedLM",
                                        "PreTraining", "Generation", "Seq2Seq"};
    config->names_class = true;
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        config->has_head |= mentions(classes, heads[i]);
    /* Their decoders can stand alone, and then look like OPT, but have no lm_head. */
    config->is_encoder_decoder |= mentions(classes, "Whisper") || mentions(classes, "TrOCR");
}

/* What the top says counts before what the language model's own config does. */
static void read_object(struct tie_config *config, struct json *json, bool is_top)
{
    struct json_span key, value;
    for (json_enter(json, '{'); json_member(json, &key);) {
        if (is_top && json_is(key, TEXT_KEY) && json_peek(json) == '{') {
            read_object(config, json, false);
        } else if (!json_skip(json, &value)) {
            return;
        } else if (json_is(key, TIE_KEY) && (is_top || config->says_tied == config->says_untied)) {
            config->says_tied = *value.at == 't';
            config->says_untied = *value.at == 'f';
        } else if (json_is(key, "is_encoder_decoder")) {
            config->is_encoder_decoder |= *value.at == 't';
        } else if (is_top && json_is(key, "architectures") && *value.at == '[') {
            read_classes(config, value);
        }
    }
}

bool tie_config_read(struct tie_config *config, const struct buf *text)
{
    AUTO_BUF struct buf masked = {0};
    struct json json;
    *config = (struct tie_config){0};
    if (!open_masked(&json, &masked, text))
        return false;
    read_object(config, &json, true);
    if (!json_finish(&json))
        *config = (struct tie_config){0};
    return true;
}

struct untying {
    struct json json;
    const char *masked;
    const struct buf *old;
    struct buf *new;
    size_t copied;
};

static void copy_up_to(struct untying *untying, const char *at)
{
    size_t end = (size_t)(at - untying->masked);
    buf_add(untying->new, untying->old->data + untying->copied, end - untying->copied);
    untying->copied = end;
}

/* Many classes tie unless they are told not to, so an object that lacks the key gets it. */
static void untie_object(struct untying *untying, bool is_top)
{
    struct json *json = &untying->json;
    struct json_span key, value, space = {0};
    const char *end = NULL;
    bool has_key = false;
    json_enter(json, '{');
    for (const char *start = json->at; json_member(json, &key); end = json->at) {
        if (!end)
            space = (struct json_span){start, (size_t)(key.at - start)};
        if (is_top && json_is(key, TEXT_KEY) && json_peek(json) == '{') {
            untie_object(untying, false);
        } else if (json_skip(json, &value) && json_is(key, TIE_KEY)) {
            copy_up_to(untying, value.at);
            buf_str(untying->new, "false");
            untying->copied += value.length;
            has_key = true;
        }
    }
    if (has_key || !end || json->failed)
        return;
    copy_up_to(untying, end);
    buf_printf(untying->new, ",%.*s\"" TIE_KEY "\": false", (int)space.length, space.at);
}

bool tie_config_untie(struct buf *new, const struct buf *old)
{
    AUTO_BUF struct buf masked = {0};
    struct untying untying = {.old = old, .new = new};
    if (!open_masked(&untying.json, &masked, old))
        return false;
    untying.masked = masked.data;
    untie_object(&untying, true);
    copy_up_to(&untying, masked.data + masked.length);
    return json_finish(&untying.json) && buf_ok(new);
}
