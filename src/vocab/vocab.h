/* A model's tokenizer, between its files for transformers and the `tokenizer.*` keys of a GGUF. */
#pragma once

#include "model/metadata.h"

struct vocab_files {
    /* Leaves `text` without data if the model has no such file. */
    bool (*read)(void *context, const char *name, struct buf *text);
    void *context;
};

struct vocab_goal {
    uint64_t rows;            /* of the embedding */
    const char *architecture; /* as GGUF names it */
    bool only_embeds;
    string_list *notices; /* gets constant texts on where llama.cpp still differs */
};

/*
 * Adds the keys. Fails with ENOENT if there is no tokenizer, and with EINVAL, naming the setting,
 * if llama.cpp would give other tokens.
 */
MUST_CHECK bool vocab_to_gguf(struct vocab_files files, struct vocab_goal goal,
                              struct metadata *keys, struct arena *arena);

struct vocab_texts {
    struct buf tokenizer,
        settings; /* tokenizer.json, and tokenizer_config.json with the template */
};

/* Fails with ENOENT if there is no tokenizer, and with ENOTSUP for one that stfs cannot write. */
MUST_CHECK bool vocab_from_gguf(const struct metadata *keys, struct vocab_texts *texts);
void vocab_texts_free(struct vocab_texts *texts);
/* Appends the ids at which llama.cpp ends a generation as JSON: null, a number or a list. */
MUST_CHECK bool vocab_write_stops(const struct metadata *keys, uint64_t rows, struct buf *json);
