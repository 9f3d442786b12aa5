/* An adapter was trained on the tokens and the chat format of the tokenizer that lies beside it. */
#include "arch/tokenizer.h"
#include "base/report.h"
#include "merge/adapter_folder.h"
#include "merge/vocabulary.h"

struct tokenizer {
    struct vocabulary vocabulary;
    const char *template, *end_token, *padding; /* NULL if it has none */
};

static void tokenizer_free(struct tokenizer *tokenizer)
{
    vocabulary_free(&tokenizer->vocabulary);
}

/* A string, the "content" of a token, or else the JSON itself, as for a list of templates. */
static bool read_value(struct json_span value, const char **text, struct arena *arena)
{
    AUTO_SETTINGS struct settings token = {0};
    if (!value.at)
        return true;
    if (*value.at == '{')
        return settings_read(&token, value) &&
               read_value(settings_get(&token, "content"), text, arena);
    *text =
        *value.at == '"' ? json_decode(value, arena) : arena_copy(arena, value.at, value.length);
    return *text;
}

static bool read_settings(struct tokenizer *tokenizer, const struct buf *text)
{
    struct arena *arena = &tokenizer->vocabulary.arena;
    AUTO_SETTINGS struct settings settings = {0};
    bool ok = settings_read(&settings, config_span(text)) &&
              read_value(settings_get(&settings, "chat_template"), &tokenizer->template, arena) &&
              read_value(settings_get(&settings, "eos_token"), &tokenizer->end_token, arena) &&
              read_value(settings_get(&settings, "pad_token"), &tokenizer->padding, arena);
    return ok || last_error()->code != ENOMEM;
}

static bool tokenizer_read(struct tokenizer *tokenizer, struct reading_place place)
{
    AUTO_BUF struct buf settings = {0};
    AUTO_BUF struct buf template = {0};
    if (!vocabulary_of_tokens(&tokenizer->vocabulary, place) ||
        !place_read(place, TOKENIZER_SETTINGS_FILE, &settings) ||
        !place_read(place, CHAT_TEMPLATE_FILE, &template))
        return false;
    if (!read_settings(tokenizer, &settings))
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

/* What the adapter's has that TARGET's lacks, or NULL. Saving alone makes harmless changes. */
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
    for (const struct token_file *file = token_files; file->name; file++) {
        AUTO_BUF struct buf text = {0};
        if (!place_read((struct reading_place){merging->files, folder, ""}, file->name, &text))
            return false;
        if ((text.data || overrides[file->rivalry]) &&
            !files_write(merging->files, file->name, &text))
            return FAIL_IN("%s", file->name);
    }
    return true;
}

static bool has_staged_file(const struct plan *plan)
{
    for (const struct token_file *file = token_files; file->name; file++)
        if (plan_find_file(plan, file->name))
            return true;
    return false;
}

bool adapter_find_padding(struct merging *merging, const char *folder, uint32_t *id)
{
    CLEANUP(tokenizer_free) struct tokenizer theirs = {0};
    if (!tokenizer_read(&theirs, (struct reading_place){merging->files, folder, ""}))
        return FAIL_AS(ERROR_SOURCE);
    const string_list *tokens = &theirs.vocabulary.by_id;
    for (uint32_t i = 0; theirs.padding && i < tokens->count; i++)
        if (tokens->items[i] && str_eq(tokens->items[i], theirs.padding))
            *id = i;
    return true;
}

bool adapter_take_tokenizer(struct merging *merging, const char *folder)
{
    CLEANUP(tokenizer_free) struct tokenizer theirs = {0};
    CLEANUP(tokenizer_free) struct tokenizer own = {0};
    bool saves_files;
    if (!tokenizer_read(&theirs, (struct reading_place){merging->files, folder, ""}))
        return FAIL_AS(ERROR_SOURCE);
    bool has_any = theirs.vocabulary.digest || find_news(&own, &theirs);
    /* Whoever takes an adapter away does not want its format either. */
    if (!has_any || *merging->recipe->weights <= 0)
        return true;
    if (!tokenizer_read(&own, (struct reading_place){merging->files, NULL, ""}) ||
        !files_are_saved(merging->files, &saves_files))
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
