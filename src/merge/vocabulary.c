#include "merge/vocabulary.h"

#include "arch/tokenizer.h"
#include "base/hash.h"

/* Several times the largest vocabulary in use. */
enum { IDS_MAX = 1 << 22 };

bool place_read(struct reading_place place, const char *name, struct buf *text)
{
    char path[PATH_MAX];
    if (place.folder)
        return path_format(path, "%s/%s%s", place.folder, place.prefix, name) &&
               config_slurp(path, text);
    return path_format(path, "%s%s", place.prefix, name) && files_read(place.files, path, text);
}

static bool add_token(void *context, struct token token)
{
    struct vocabulary *vocabulary = context;
    struct json_span text = token.text;
    if (!text.at)
        return true;
    if (token.id >= IDS_MAX)
        return FAIL(EINVAL, "an id is too large");
    /* A token may be a NUL, which no C string holds, so that one stays as it is spelled. */
    bool is_decoded = token.is_json && !memmem(text.at, text.length, "\\u0000", strlen("\\u0000"));
    const char *name = is_decoded ? json_decode(text, &vocabulary->arena)
                                  : arena_copy(&vocabulary->arena, text.at, text.length);
    while (vocabulary->by_id.count <= token.id)
        if (!VEC_PUSH(&vocabulary->by_id, NULL))
            return false;
    vocabulary->by_id.items[token.id] = name;
    return name;
}

/* A file that is malformed lists nothing. */
static bool add_file(struct vocabulary *vocabulary, struct reading_place place, const char *name,
                     token_lister *list)
{
    AUTO_BUF struct buf text = {0};
    if (!place_read(place, name, &text))
        return false;
    if (!text.data || list(&text, (struct token_visitor){add_token, vocabulary}))
        return true;
    vocabulary->by_id.count = 0;
    return last_error()->code != ENOMEM;
}

static bool add_digest(struct vocabulary *vocabulary, struct reading_place place, const char *name)
{
    AUTO_BUF struct buf text = {0};
    if (!place_read(place, name, &text))
        return false;
    vocabulary->digest = text.data ? hash_bytes(text.data, text.length, 0) | 1 : 0;
    return true;
}

bool vocabulary_of_tokens(struct vocabulary *vocabulary, struct reading_place place)
{
    bool ok = true;
    for (const struct token_file *file = token_files; ok && file->name; file++) {
        if (file->role == TOKENS_WHOLE && !vocabulary->by_id.count)
            ok = add_file(vocabulary, place, file->name, file->list);
        else if (file->role == TOKENS_OPAQUE && !vocabulary->digest)
            ok = add_digest(vocabulary, place, file->name);
    }
    for (const struct token_file *file = token_files; ok && file->name; file++)
        if (file->role == TOKENS_ADDED && vocabulary->by_id.count)
            ok = add_file(vocabulary, place, file->name, file->list);
    return ok;
}

bool vocabulary_of_fast_file(struct vocabulary *vocabulary, const struct buf *text)
{
    return list_fast(text, (struct token_visitor){add_token, vocabulary});
}

bool vocabulary_of_labels(struct vocabulary *vocabulary, struct reading_place place)
{
    return add_file(vocabulary, place, CONFIG_FILE, list_labels);
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    free(vocabulary->by_id.items);
    arena_free(&vocabulary->arena);
}

static bool is_reserved(const char *name)
{
    return !name || token_is_reserved(name);
}

struct vocabulary_difference vocabulary_compare(const struct vocabulary *first,
                                                const struct vocabulary *second)
{
    struct vocabulary_difference difference = {0};
    if (first->digest && second->digest && (!first->by_id.count || !second->by_id.count)) {
        difference.has_other_file = first->digest != second->digest;
        return difference;
    }
    for (size_t id = 0; id < second->by_id.count; id++) {
        const char *own = id < first->by_id.count ? first->by_id.items[id] : NULL;
        const char *theirs = second->by_id.items[id];
        if ((own && theirs && str_eq(own, theirs)) || is_reserved(theirs))
            continue;
        if (is_reserved(own))
            difference.additions++;
        else if (!difference.clashes++)
            difference.first_clash = id;
    }
    return difference;
}
