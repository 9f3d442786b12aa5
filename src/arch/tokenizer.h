/* The files of a tokenizer, and the tokens that they list. */
#pragma once

#include "arch/config.h"

#define TOKENIZER_SETTINGS_FILE "tokenizer_config.json"
#define CHAT_TEMPLATE_FILE "chat_template.jinja"

struct token {
    uint64_t id;
    struct json_span text; /* without `at` if stfs does not read that from such a file */
    bool is_json;          /* a string with its quotes and escapes */
};

struct token_visitor {
    bool (*visit)(void *context, struct token token);
    void *context;
};

/* Fails with EINVAL if the text is malformed. Of two tokens with one id, the later counts. */
typedef bool token_lister(const struct buf *text, struct token_visitor visitor);

struct token_file {
    const char *name;
    token_lister *list; /* or NULL */
    enum token_file_role {
        TOKENS_ASIDE,  /* the vocabulary does not rest on it */
        TOKENS_WHOLE,  /* it has the vocabulary, unless a file of an earlier row has */
        TOKENS_OPAQUE, /* the same, but stfs cannot spell its tokens */
        TOKENS_ADDED,  /* it adds to the vocabulary */
    } role;
    /* What it overrules in the other files, if it is left from another tokenizer. */
    enum token_file_rivalry { RIVALS_NOTHING, RIVALS_TOKENS, RIVALS_TEMPLATE } rivalry;
};

/* The last has no name. */
extern const struct token_file token_files[];

/* For a tokenizer.json. */
MUST_CHECK token_lister list_fast;
/* For a config.json, whose labels number the rows of a classifier. */
MUST_CHECK token_lister list_labels;
/* Whether a token or a label only keeps its id free. */
bool token_is_reserved(const char *name);
