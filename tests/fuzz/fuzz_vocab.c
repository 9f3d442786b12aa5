/*
 * The files of a tokenizer, with the byte 0xFF between them; an empty one is absent. The keys that
 * they give are turned back into files. A last part changes those keys first, as a GGUF might.
 */
#include "arch/config.h"
#include "harness.h"
#include "vocab/vocab.h"

static const char *const names[] = {"tokenizer.json",
                                    "tokenizer_config.json",
                                    "tokenizer.model",
                                    "vocab.json",
                                    "merges.txt",
                                    "vocab.txt",
                                    "added_tokens.json",
                                    "special_tokens_map.json",
                                    "generation_config.json",
                                    "chat_template.jinja",
                                    "keys"};

static bool read_part(void *context, const char *name, struct buf *text)
{
    const struct json_span *all = context;
    const char *at = all->at, *end = at + all->length;
    for (size_t i = 0; i < COUNT_OF(names) && at < end; i++) {
        const char *next = memchr(at, 0xFF, (size_t)(end - at));
        size_t length = (size_t)((next ? next : end) - at);
        if (length && str_eq(name, names[i]))
            buf_add(text, at, length);
        at += length + (next != NULL);
    }
    return true;
}

static void check_way_back(const struct metadata *keys)
{
    CLEANUP(vocab_texts_free) struct vocab_texts texts;
    AUTO_BUF struct buf stops = {0};
    if (!vocab_write_stops(keys, 300, &stops))
        check_refusal();
    if (vocab_from_gguf(keys, &texts))
        REQUIRE(config_check(&texts.tokenizer) && config_check(&texts.settings));
    else
        check_refusal();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const architectures[] = {"llama", "gemma4"};
    struct json_span all = {(const char *)data, size};
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf changes = {0};
        CLEANUP(metadata_free) struct metadata keys = {0};
        AUTO_VEC string_list notices = {0};
        if (!vocab_to_gguf((struct vocab_files){read_part, &all},
                           (struct vocab_goal){300, architectures[i], false, &notices}, &keys,
                           &arena)) {
            check_refusal();
            continue;
        }
        read_part(&all, "keys", &changes);
        struct json json = json_open(changes.data, changes.length);
        if (!changes.data || metadata_read(&keys, &json, &arena, NULL))
            check_way_back(&keys);
    }
    return 0;
}
