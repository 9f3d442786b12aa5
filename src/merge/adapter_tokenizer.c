/* An adapter was trained on the tokens and the chat format of the tokenizer that lies beside it. */
#include "arch/config.h"
#include "base/report.h"
#include "merge/adapter_folder.h"
#include "merge/target_files.h"
#include "merge/vocabulary.h"
#include "plan/files.h"

#define SETTINGS_FILE "tokenizer_config.json"
#define TEMPLATE_FILE "chat_template.jinja"

/* When a file of TARGET's that the adapter lacks would override the adapter's, and so must go. */
enum rivalry { RIVALS_NOTHING, RIVALS_TOKENS, RIVALS_TEMPLATE };

static const struct {
    const char *name;
    enum rivalry rivalry;
} files[] = {
    {"tokenizer.json"},
    {SETTINGS_FILE},
    {"special_tokens_map.json", RIVALS_TOKENS},
    {"added_tokens.json", RIVALS_TOKENS},
    {"vocab.json"},
    {"vocab.txt"},
    {"merges.txt"},
    {"tokenizer.model"},
    {"spiece.model"},
    {"sentencepiece.bpe.model"},
    {TEMPLATE_FILE, RIVALS_TEMPLATE},
    {"chat_template.json"},
    {"generation_config.json"},
};

struct tokenizer {
    struct vocabulary vocabulary;
    const char *template, *end_token; /* NULL if it has none */
};

static void tokenizer_free(struct tokenizer *tokenizer)
{
    vocabulary_free(&tokenizer->vocabulary);
}

/* A string, the "content" of a token, or else the JSON itself, as for a list of templates. */
static bool read_value(struct json *json, const char **text, struct arena *arena)
{
    struct json_span key, value;
    if (json_peek(json) == '{') {
        for (json_enter(json, '{'); json_member(json, &key);)
            if (!(json_is(key, "content") ? read_value(json, text, arena) : json_skip(json, NULL)))
                return false;
        return !json->failed;
    }
    if (!json_skip(json, &value) || *value.at == 'n')
        return !json->failed;
    *text =
        *value.at == '"' ? json_decode(value, arena) : arena_copy(arena, value.at, value.length);
    return *text;
}

static bool read_settings(struct tokenizer *tokenizer, struct buf *text)
{
    struct arena *arena = &tokenizer->vocabulary.arena;
    config_mask_nonfinite(text);
    struct json json = json_open_typed(text->data, text->length);
    struct json_span key;
    for (json_enter(&json, '{'); json_member(&json, &key);) {
        const char **wanted = json_is(key, "chat_template") ? &tokenizer->template
                              : json_is(key, "eos_token")   ? &tokenizer->end_token
                                                            : NULL;
        if (!(wanted ? read_value(&json, wanted, arena) : json_skip(&json, NULL)))
            return last_error()->code != ENOMEM;
    }
    return true;
}

static bool tokenizer_read(struct tokenizer *tokenizer, struct reading_place place)
{
    AUTO_BUF struct buf settings = {0};
    AUTO_BUF struct buf template = {0};
    if (!vocabulary_of_tokens(&tokenizer->vocabulary, place) ||
        !place_read(place, SETTINGS_FILE, &settings) ||
        !place_read(place, TEMPLATE_FILE, &template))
        return false;
    if (settings.data && !read_settings(tokenizer, &settings))
        return false;
    if (!template.data)
        return true;
    tokenizer->template = arena_strdup(&tokenizer->vocabulary.arena, template.data);
    return tokenizer->template;
}

static bool says_otherwise(const char *theirs, const char *own)
{
    return theirs && (!own || !str_eq(theirs, own));
}

/* What the adapter's has that TARGET's lacks, or NULL. Saving alone changes much that is harmless.
 */
static const char *find_news(const struct tokenizer *own, const struct tokenizer *theirs)
{
    struct vocabulary_difference tokens = vocabulary_compare(&own->vocabulary, &theirs->vocabulary);
    if (says_otherwise(theirs->template, own->template))
        return "another chat template";
    if (tokens.clashes || tokens.additions || tokens.has_other_file)
        return "other tokens";
    /* Such an adapter was trained on the base of a chat model, whose end token it never saw. */
    if (own->template && !theirs->template)
        return NULL;
    /* An old tokenizer leaves its end token to its class, and a new save spells that out. */
    return own->end_token && says_otherwise(theirs->end_token, own->end_token) ? "another end token"
                                                                               : NULL;
}

static bool take_files(struct merging *merging, const char *folder, const struct tokenizer *theirs)
{
    const bool overrides[] = {[RIVALS_TOKENS] = theirs->vocabulary.by_id.count && theirs->end_token,
                              [RIVALS_TEMPLATE] = theirs->template};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_BUF struct buf text = {0};
        if (!input_read(folder, files[i].name, &text))
            return false;
        if ((text.data || overrides[files[i].rivalry]) &&
            !target_write(merging, files[i].name, &text))
            return false;
    }
    return true;
}

static bool has_staged_file(const struct plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (plan_find_file(plan, files[i].name))
            return true;
    return false;
}

bool adapter_take_tokenizer(struct merging *merging, const char *folder)
{
    CLEANUP(tokenizer_free) struct tokenizer theirs = {0};
    CLEANUP(tokenizer_free) struct tokenizer own = {0};
    bool saves_files;
    if (!tokenizer_read(&theirs, (struct reading_place){merging, folder, ""}))
        return FAIL_AS(ERROR_SOURCE);
    /* Whoever takes an adapter away does not want its format either. */
    if (!find_news(&own, &theirs) || *merging->recipe->weights <= 0)
        return true;
    if (!tokenizer_read(&own, (struct reading_place){merging, NULL, ""}) ||
        !target_saves_files(merging, &saves_files))
        return false;
    const char *news = find_news(&own, &theirs);
    if (!news)
        return true;
    if (!saves_files) {
        notice("the model is saved as one file, so load it with the tokenizer in %s", folder);
        return true;
    }
    if (has_staged_file(&merging->plan) || (own.template && !theirs.template))
        return merging_warn(
            merging, EVERY_TENSOR, WARNING_ADAPTER,
            "the tokenizer in %s has %s, but TARGET keeps its own, which has %s; "
            "put the files that you want into " COMPANIONS_FOLDER ", and accept this",
            folder, news, has_staged_file(&merging->plan) ? "staged edits" : "a chat template");
    notice("the merge takes the adapter's tokenizer, which has %s", news);
    return take_files(merging, folder, &theirs);
}
