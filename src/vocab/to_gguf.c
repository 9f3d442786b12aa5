#include <stdio.h>

#include "arch/patterns.h"
#include "arch/tokenizer.h"
#include "base/text.h"
#include "vocab/internal.h"

/* In the order in which transformers prefers them. */
static const struct form {
    const char *file;
    vocab_reader *read;
    const char *classes, *architectures; /* if the file alone does not say what it means */
    const char *splitting;
} forms[] = {
    {"tokenizer.json", read_fast},
    {"tokenizer.model", read_pieces, "LlamaTokenizer* GemmaTokenizer* CodeLlamaTokenizer*",
     "llama gemma* phi3"},
    {"vocab.json", read_ids_and_merges, "GPT2Tokenizer*", "gpt2", "gpt-2"},
    {"vocab.json", read_ids_and_merges, "Qwen2Tokenizer*", "qwen2* qwen3 qwen3moe", "qwen2"},
    {"vocab.txt", read_lines, "BertTokenizer*", "bert"},
};

static bool read_vocabulary(struct vocab *vocab, const char *architecture)
{
    const char *class = vocab_string(vocab, settings_get(&vocab->settings, "tokenizer_class"));
    const char *unread = NULL;
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        AUTO_BUF struct buf text = {0};
        if (!vocab->files.read(vocab->files.context, form->file, &text))
            return false;
        if (!text.data)
            continue;
        unread = form->file;
        if (form->classes && !(class ? matches_any(form->classes, class)
                                     : matches_any(form->architectures, architecture)))
            continue;
        if (form->splitting)
            vocab->splitting = *splitting_named(form->splitting);
        vocab->composes = form->splitting && str_eq(form->splitting, "qwen2");
        return form->read(vocab, &text) || FAIL_IN("%s", form->file);
    }
    if (unread)
        return FAIL(EINVAL,
                    "stfs does not know how %.100s reads %s; add the model's tokenizer.json",
                    class ? class : architecture, unread);
    return FAIL(ENOENT, "the model has no tokenizer; put its tokenizer.json and "
                        "tokenizer_config.json beside the weights");
}

/* transformers lets these overrule the vocabulary's own file. */
static bool apply_settings(struct vocab *vocab)
{
    static const char *const needed_for_words[] = {"do_lower_case", "strip_accents",
                                                   "tokenize_chinese_chars", "do_basic_tokenize"};
    const struct settings *settings = &vocab->settings;
    if (settings_is_literal(settings, "add_prefix_space", "false"))
        vocab->adds_space = false;
    for (size_t i = 0; vocab->kind == VOCAB_WORDS && i < COUNT_OF(needed_for_words); i++)
        if (settings_is_literal(settings, needed_for_words[i], "false"))
            return refuse_setting(settings, needed_for_words[i]);
    return require_off(settings, "split_special_tokens never_split") &&
           (vocab->kind != VOCAB_BYTES || require_off(settings, "add_prefix_space"));
}

/* A trained token of several characters that no merge gives, or NULL. */
static const char *find_unmerged(const struct vocab *vocab, bool only_if_it_has_halves)
{
    for (const struct entry *entry = vocab->entries; entry < vocab->entries + vocab->rows; entry++)
        if (entry->type == TOKEN_NORMAL && !entry->is_merged && !is_one_character(entry->text) &&
            (!only_if_it_has_halves || vocab_next_cut(vocab, entry->text, 0)))
            return entry->text;
    return NULL;
}

static bool check_ignoring(const struct vocab *vocab, bool llama_ignores_merges)
{
    const char *token = vocab->splitting.ignores_merges == llama_ignores_merges
                            ? NULL
                            : find_unmerged(vocab, false);
    return !token ||
           FAIL(EINVAL,
                "llama.cpp cannot follow this \"ignore_merges\", which decides on \"%.100s\"",
                token);
}

static bool check_alphabet(const struct vocab *vocab)
{
    /* The other bytes are in no UTF-8. Without an unknown token, both drop a byte that has none. */
    enum { BYTES_OF_TEXT = 243 };
    size_t count = 0;
    for (const struct entry *entry = vocab->entries; entry < vocab->entries + vocab->rows; entry++)
        count += entry->type == TOKEN_NORMAL && is_one_character(entry->text);
    return !vocab->has_unknown || count >= BYTES_OF_TEXT ||
           FAIL(EINVAL, "some bytes have no token, and llama.cpp would not give the \"unk_token\"");
}

static bool put_splitting(const struct vocab *vocab, struct metadata *keys, struct arena *arena)
{
    const struct splitting *found = splitting_like(&vocab->splitting);
    const char *pattern = vocab->splitting.patterns[0];
    if (!found)
        return FAIL(EINVAL,
                    "stfs knows no pre-tokenizer of llama.cpp that splits as this one: %.300s%s",
                    pattern ? pattern : "not at all", vocab->splitting.patterns[1] ? ", ..." : "");
    if (!check_ignoring(vocab, found->ignores_merges) || !check_alphabet(vocab) ||
        !(has_word(found->names, "tekken") || require_off(&vocab->settings, "fix_mistral_regex")))
        return false;
    const char *name = arena_copy(arena, found->names, strcspn(found->names, " "));
    return name && metadata_set(keys, GGML_KEY("pre"), name) &&
           (!vocab->composes || metadata_set_bool(keys, GGML_KEY("normalizer.nfc"), true));
}

static bool mark_bytes(struct vocab *vocab)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        char name[sizeof "<0x00>"], itself[] = {(char)byte, '\0'};
        snprintf(name, sizeof name, "<0x%02X>", byte);
        uint32_t id = map_get(&vocab->by_text, name);
        if (id != NOT_FOUND)
            vocab->entries[id].type = TOKEN_BYTE;
        else if (map_get(&vocab->by_text, itself) == NOT_FOUND)
            return FAIL(EINVAL, "llama.cpp needs a token for each byte, and %s is missing", name);
    }
    return true;
}

/* llama.cpp joins any two neighbours that make a token, across spaces too. */
static bool check_pieces(const struct vocab *vocab, bool keeps_merges)
{
    const char *token = vocab->has_scores || keeps_merges ? NULL : find_unmerged(vocab, true);
    if (token)
        return FAIL(EINVAL, "llama.cpp would make the token \"%.100s\", which no merge gives",
                    token);
    for (const struct entry *entry = vocab->entries; entry < vocab->entries + vocab->rows; entry++)
        if (vocab->splits_at_spaces && entry->is_merged && strstr(entry->text + 1, SPACE_MARK))
            return FAIL(EINVAL, "llama.cpp would make the token \"%.100s\", which Metaspace splits",
                        entry->text);
    if (keeps_merges && (vocab->has_scores || vocab->adds_space))
        return FAIL(EINVAL, "Gemma 4 needs a tokenizer.json that puts no space before a text");
    return check_ignoring(vocab, false) && require_off(&vocab->settings, "fix_mistral_regex");
}

/* WordPiece marks what goes on with a word, and llama.cpp what begins one. */
static const char *spell(struct vocab *vocab, uint32_t id)
{
    struct entry *entry = &vocab->entries[id];
    if (!entry->text) {
        entry->type = TOKEN_UNUSED;
        return arena_printf(&vocab->arena, "[PAD%" PRIu32 "]", id);
    }
    if (vocab->kind != VOCAB_WORDS || entry->type != TOKEN_NORMAL)
        return entry->text;
    return starts_with(entry->text, "##") && entry->text[2]
               ? entry->text + 2
               : arena_printf(&vocab->arena, SPACE_MARK "%s", entry->text);
}

static bool put_tokens(struct vocab *vocab, struct metadata *keys, struct arena *arena)
{
    CLEANUP(value_list_free) struct value_list tokens = {VALUE_STRING}, types = {VALUE_I32};
    /* llama.cpp aborts on a text that is there twice. */
    map_free(&vocab->by_text);
    if (!map_reserve(&vocab->by_text, vocab->rows))
        return false;
    for (uint32_t id = 0, other; id < vocab->rows; id++) {
        const char *text = spell(vocab, id);
        if (!text || !map_add(&vocab->by_text, text, id, &other))
            return false;
        if (other != NOT_FOUND)
            return FAIL(EINVAL,
                        "the tokens %" PRIu32 " and %" PRIu32 " are both \"%.100s\" to llama.cpp",
                        other, id, text);
        list_add(&tokens, text, strlen(text));
        list_add_integer(&types, vocab->entries[id].type);
    }
    return metadata_set_list(keys, GGML_KEY("tokens"), &tokens, arena) &&
           metadata_set_list(keys, GGML_KEY("token_type"), &types, arena);
}

static bool put_scores(const struct vocab *vocab, struct metadata *keys, struct arena *arena)
{
    struct value_list scores = {VALUE_F32};
    for (const struct entry *entry = vocab->entries; entry < vocab->entries + vocab->rows; entry++)
        list_add_f32(&scores, vocab->has_scores || entry->is_merged ? entry->score : -1e9F);
    return metadata_set_list(keys, GGML_KEY("scores"), &scores, arena);
}

static bool put_model(struct vocab *vocab, struct vocab_goal goal, struct metadata *keys,
                      struct arena *arena)
{
    if (vocab->kind == VOCAB_WORDS)
        return metadata_set(keys, GGML_KEY("model"), "bert");
    if (vocab->kind == VOCAB_BYTES)
        return metadata_set(keys, GGML_KEY("model"), "gpt2") && put_splitting(vocab, keys, arena) &&
               metadata_set_list(keys, GGML_KEY("merges"), &vocab->merges, arena);
    bool keeps_merges = starts_with(goal.architecture, "gemma4");
    return mark_bytes(vocab) && check_pieces(vocab, keeps_merges) &&
           metadata_set(keys, GGML_KEY("model"), keeps_merges ? "gemma4" : "llama") &&
           metadata_set_bool(keys, GGML_KEY("add_space_prefix"), vocab->adds_space) &&
           (keeps_merges
                ? metadata_set_list(keys, GGML_KEY("merges"), &vocab->merges, arena)
                : metadata_set(keys, GGML_KEY("pre"), "default") && put_scores(vocab, keys, arena));
}

/* A refusal for one of these would turn away every model of a family. */
static bool note_differences(const struct vocab *vocab, struct vocab_goal goal,
                             const struct metadata *keys)
{
    const char *pre = metadata_text(keys, GGML_KEY("pre"));
    const struct {
        bool applies;
        const char *text;
    } differences[] = {
        {vocab->composes,
         "older builds of llama.cpp give other tokens for a letter with a separate accent (NFC)"},
        {pre && has_word("tekken gpt-4o", pre), "llama.cpp splits words by the case of ASCII "
                                                "letters only, so some others get other tokens"},
        {vocab->adds_space,
         "llama.cpp puts a space behind each added token, and before a text that starts with "
         "one, where transformers may not"},
        {str_eq(metadata_text(keys, GGML_KEY("model")), "gemma4") && !vocab->adds_bos,
         "llama.cpp begins every text with <bos>, which the tokenizer leaves to the chat template"},
        {!vocab->adds_bos && settings_has(&vocab->settings, "add_bos_token"),
         "tokenizer.json puts no token before a text, and overrules \"add_bos_token\" as in "
         "transformers 5; to get one, set " GGML_KEY("add_bos_token") " with `stfs meta`"},
        {vocab->kind == VOCAB_WORDS,
         "llama.cpp gives other tokens in some scripts, such as Korean and Devanagari"},
        {vocab->adds_eos && vocab->kind != VOCAB_WORDS && !goal.only_embeds,
         "the tokenizer ends every text with its end token, as for training; to generate, "
         "set " GGML_KEY("add_eos_token") " to false with `stfs meta`"},
    };
    for (size_t i = 0; i < COUNT_OF(differences); i++)
        if (differences[i].applies && !VEC_PUSH(goal.notices, differences[i].text))
            return false;
    return true;
}

bool vocab_to_gguf(struct vocab_files files, struct vocab_goal goal, struct metadata *keys,
                   struct arena *arena)
{
    CLEANUP(vocab_free) struct vocab vocab;
    bool strips_spaces;
    if (!vocab_begin(&vocab, goal.rows))
        return false;
    vocab.files = files;
    if (!vocab_read_settings(&vocab, TOKENIZER_SETTINGS_FILE, &vocab.settings_text,
                             &vocab.settings) ||
        !read_vocabulary(&vocab, goal.architecture) || !read_added_files(&vocab))
        return false;
    if (!apply_settings(&vocab))
        return FAIL_IN(TOKENIZER_SETTINGS_FILE);
    /* llama.cpp tells by the name whether to strip spaces. */
    return put_special(&vocab, keys, arena) && settle_added(&vocab, &strips_spaces) &&
           (!strips_spaces || metadata_set(keys, "general.name", "Phi-3")) &&
           put_model(&vocab, goal, keys, arena) && put_tokens(&vocab, keys, arena) &&
           put_templates(&vocab, keys, arena) && note_differences(&vocab, goal, keys);
}
