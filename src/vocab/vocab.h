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
    const char *pre;          /* llama.cpp's name for how text is split; NULL to work it out */
};

/*
 * Adds the keys. llama.cpp reads a setting of the tokenizer from `general.name`, so put that in
 * first; it is changed if need be. Fails with ENOENT if there is no tokenizer, and with EINVAL,
 * naming the setting, if llama.cpp would give other tokens.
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
