/* A tokenizer in the terms that its files and a GGUF's keys have in common. */
#pragma once

#include "arch/config.h"
#include "model/typed.h"
#include "vocab/vocab.h"

#define GGML_KEY(name) "tokenizer.ggml." name
#define TEMPLATE_KEY "tokenizer.chat_template"
/* What SentencePiece writes for a space. */
#define SPACE_MARK "\xE2\x96\x81"

enum { MOST_TOKENS = 1 << 22 };
/* Trying every cut of a longer token would take too long, and no trained one is. */
enum { LONGEST_CUT = 256 };

enum vocab_kind { VOCAB_BYTES, VOCAB_PIECES, VOCAB_WORDS };

/* As GGUF numbers them. */
enum token_type {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_ADDED,
    TOKEN_UNUSED,
    TOKEN_BYTE,
};

struct entry {
    const char *text; /* NULL for a row that no token has */
    float score;
    uint8_t type;
    bool is_merged; /* some merge gives it */
    /* The settings of an added token. */
    bool is_added : 1, normalized : 1, lstrip : 1, rstrip : 1, single_word : 1;
};

enum role { ROLE_BOS, ROLE_EOS, ROLE_UNKNOWN, ROLE_SEPARATOR, ROLE_PADDING, ROLE_MASK, ROLES };

extern const struct role_names {
    const char *setting, *key; /* in tokenizer_config.json, and in a GGUF */
} role_names[ROLES];

/* How a byte-level tokenizer cuts a text into words. */
enum { MOST_SPLITS = 6 };
struct splitting {
    const char *names; /* llama.cpp's, of which stfs writes the first */
    const char *patterns[MOST_SPLITS];
    bool ignores_merges; /* a word that is a token is taken whole */
};

struct vocab {
    enum vocab_kind kind;
    struct entry *entries;
    uint32_t rows;
    struct map by_text;
    string_list beyond; /* added tokens that have no row */
    struct value_list merges;
    uint32_t merge_count;

    struct splitting splitting; /* without names */
    bool has_scores;            /* its own, and none from merges */
    bool adds_space, normalizes_spaces, splits_at_spaces, has_unknown, composes;
    bool adds_bos, adds_eos;
    uint32_t ids[ROLES]; /* or NOT_FOUND */

    struct vocab_files files;
    struct buf settings_text;
    struct settings settings; /* tokenizer_config.json */
    struct buf scratch;
    struct arena arena;
};

/* entries.c. Free the vocabulary either way. */
MUST_CHECK bool vocab_begin(struct vocab *vocab, uint64_t rows);
void vocab_free(struct vocab *vocab);
/* Gives a row its token. One with a NUL or no text is left out, as llama.cpp could not find it. */
MUST_CHECK bool vocab_put(struct vocab *vocab, uint64_t id, const char *text, size_t length);
MUST_CHECK bool vocab_put_json(struct vocab *vocab, uint64_t id, struct json_span string);
/* Adds the next merge. `both` is the two tokens in a row, and is used up. */
MUST_CHECK bool vocab_merge(struct vocab *vocab, struct buf *both, size_t cut);
/* The same for the two tokens with a space between them. */
MUST_CHECK bool vocab_merge_spaced(struct vocab *vocab, struct buf *line);
/* The next place behind `cut` at which a text is two tokens that can merge, or 0. */
size_t vocab_next_cut(const struct vocab *vocab, const char *text, size_t cut);
bool is_one_character(const char *text);
/* Whether a model of this name makes llama.cpp strip the spaces behind added tokens. */
bool name_strips_spaces(const char *name);
/* Whether it does so behind this one. */
bool token_strips_spaces(const struct entry *entry);

/* files.c. A file that is absent gives no settings. */
MUST_CHECK bool vocab_read_settings(const struct vocab *vocab, const char *name, struct buf *text,
                                    struct settings *settings);
/* NULL, without an error, unless the value is a string without a NUL. */
const char *vocab_string(struct vocab *vocab, struct json_span value);
/* Fails with EINVAL: llama.cpp has nothing like this setting. */
bool refuse_setting(const struct settings *settings, const char *key);
/* Each of these settings, which spaces separate, is absent, false or empty. */
MUST_CHECK bool require_off(const struct settings *settings, const char *keys);

/* The forms that a vocabulary comes in: fast.c, pieces.c and plain.c. */
typedef bool vocab_reader(struct vocab *vocab, const struct buf *text);
MUST_CHECK vocab_reader read_fast, read_pieces, read_ids_and_merges, read_lines;
/* fast.c: {"token": id} */
MUST_CHECK bool read_ids(struct vocab *vocab, struct json_span object);
/* steps.c: what tokenizer.json does before and after its model. */
MUST_CHECK bool read_steps(struct vocab *vocab, const struct settings *file);

/* added.c: the `added_tokens` of tokenizer.json, and those that the other files add. */
MUST_CHECK bool read_added_list(struct vocab *vocab, struct json_span list);
MUST_CHECK bool read_added_files(struct vocab *vocab);
/* Gives the added tokens their types. Says whether `general.name` must strip spaces. */
MUST_CHECK bool settle_added(struct vocab *vocab, bool *strips_spaces);

/* special.c: finds the tokens that have a role, and adds their keys. */
MUST_CHECK bool put_special(struct vocab *vocab, struct metadata *keys, struct arena *arena);
/* templates.c */
MUST_CHECK bool put_templates(struct vocab *vocab, struct metadata *keys, struct arena *arena);

/* splittings.c. The first prefers one that treats merges alike. Both give NULL if there is none. */
extern const char gpt2_pattern[];
const struct splitting *splitting_like(const struct splitting *wanted);
const struct splitting *splitting_named(const char *name);
