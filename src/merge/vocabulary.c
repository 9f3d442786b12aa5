#include "merge/vocabulary.h"

#include "arch/config.h"
#include "base/hash.h"
#include "merge/target_files.h"

/* Several times the largest vocabulary in use. */
enum { IDS_MAX = 1 << 22 };

bool place_read(struct reading_place place, const char *name, struct buf *text)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s%s", place.prefix, name))
        return false;
    return place.folder ? input_read(place.folder, path, text)
                        : target_read(place.merging, path, text);
}

static bool name_id(struct vocabulary *vocabulary, uint64_t id, const char *name)
{
    if (!name || id >= IDS_MAX)
        return name && FAIL(EINVAL, "an id is too large");
    while (vocabulary->by_id.count <= id)
        if (!VEC_PUSH(&vocabulary->by_id, NULL))
            return false;
    vocabulary->by_id.items[id] = name;
    return true;
}

/* A token may be a NUL, which no C string holds, so that one stays as it is spelled. */
static const char *decode(struct vocabulary *vocabulary, struct json_span string)
{
    if (memmem(string.at, string.length, "\\u0000", strlen("\\u0000")))
        return arena_copy(&vocabulary->arena, string.at, string.length);
    return json_decode(string, &vocabulary->arena);
}

/* {"token": id} */
static bool read_ids(struct vocabulary *vocabulary, struct json *json)
{
    struct json_span token;
    uint64_t id;
    for (json_enter(json, '{'); json_member(json, &token);)
        if (!json_u64(json, &id) || !name_id(vocabulary, id, decode(vocabulary, token)))
            return false;
    return !json->failed;
}

/* [["token", score]] */
static bool read_scored(struct vocabulary *vocabulary, struct json *json)
{
    struct json_span token;
    uint64_t id = 0;
    for (json_enter(json, '['); json_element(json); id++) {
        if (!json_enter(json, '[') || !json_element(json) || !json_string(json, &token) ||
            !name_id(vocabulary, id, decode(vocabulary, token)))
            return false;
        while (json_element(json))
            json_skip(json, NULL);
    }
    return !json->failed;
}

/* [{"id": id, "content": "token"}] */
static bool read_added(struct vocabulary *vocabulary, struct json *json)
{
    for (json_enter(json, '['); json_element(json);) {
        struct json_span key, token = {0};
        uint64_t id = IDS_MAX;
        for (json_enter(json, '{'); json_member(json, &key);) {
            if (json_is(key, "id"))
                json_u64(json, &id);
            else if (json_is(key, "content"))
                json_string(json, &token);
            else
                json_skip(json, NULL);
        }
        if (token.at && !json->failed && !name_id(vocabulary, id, decode(vocabulary, token)))
            return false;
    }
    return !json->failed;
}

/* {"id": "label"} */
static bool read_labels(struct vocabulary *vocabulary, struct json *json)
{
    struct json_span id, label;
    for (json_enter(json, '{'); json_member(json, &id);)
        if (!json_string(json, &label) ||
            !name_id(vocabulary, strtoull(id.at + 1, NULL, 10), decode(vocabulary, label)))
            return false;
    return !json->failed;
}

/* Steps to the value of a member. */
static bool enter_member(struct json *json, const char *name)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key); json_skip(json, NULL))
        if (json_is(key, name))
            return true;
    return FAIL(EINVAL, "it has no %s", name);
}

static bool read_fast_tokenizer(struct vocabulary *vocabulary, struct json *json)
{
    struct json added = *json;
    if (!enter_member(json, "model") || !enter_member(json, "vocab") ||
        !(json_peek(json) == '[' ? read_scored : read_ids)(vocabulary, json))
        return false;
    return !enter_member(&added, "added_tokens") || read_added(vocabulary, &added);
}

static bool read_config(struct vocabulary *vocabulary, struct json *json)
{
    return enter_member(json, "id2label") && read_labels(vocabulary, json);
}

static bool read_lines(struct vocabulary *vocabulary, struct json *json)
{
    for (const char *line = json->at; line < json->end; line += strcspn(line, "\n") + 1)
        if (!name_id(vocabulary, vocabulary->by_id.count,
                     arena_copy(&vocabulary->arena, line, strcspn(line, "\r\n"))))
            return false;
    return true;
}

typedef bool list_reader(struct vocabulary *vocabulary, struct json *json);

/* A file that is malformed lists nothing. */
static bool read_list(struct vocabulary *vocabulary, const struct buf *text, list_reader *read)
{
    struct json json = json_open_typed(text->data, text->length);
    if (read(vocabulary, &json))
        return true;
    vocabulary->by_id.count = 0;
    return last_error()->code != ENOMEM;
}

bool vocabulary_of_tokens(struct vocabulary *vocabulary, struct reading_place place)
{
    static const struct {
        const char *name;
        list_reader *read;
    } files[] = {
        {"tokenizer.json", read_fast_tokenizer},
        {"vocab.json", read_ids},
        {"vocab.txt", read_lines},
        {"tokenizer.model"},
        {"spiece.model"},
        {"sentencepiece.bpe.model"},
        {"tekken.json"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_BUF struct buf text = {0};
        if (files[i].read && vocabulary->by_id.count)
            continue;
        if (!place_read(place, files[i].name, &text))
            return false;
        if (text.data && !files[i].read && !vocabulary->digest)
            vocabulary->digest = hash_bytes(text.data, text.length, 0) | 1;
        if (text.data && files[i].read && !read_list(vocabulary, &text, files[i].read))
            return false;
    }
    AUTO_BUF struct buf added = {0};
    if (!vocabulary->by_id.count)
        return true;
    return place_read(place, "added_tokens.json", &added) &&
           (!added.data || read_list(vocabulary, &added, read_ids));
}

bool vocabulary_of_labels(struct vocabulary *vocabulary, struct reading_place place)
{
    AUTO_BUF struct buf text = {0};
    if (!place_read(place, CONFIG_FILE, &text))
        return false;
    config_mask_nonfinite(&text);
    return !text.data || read_list(vocabulary, &text, read_config);
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    free(vocabulary->by_id.items);
    arena_free(&vocabulary->arena);
}

static bool is_reserved(const char *name)
{
    static const char *const marks[] = {"reserved", "unused", "placeholder", "control_",
                                        "special_", "dummy",  "extra_id"};
    for (size_t i = 0; name && (*name == '<' || *name == '[') && i < COUNT_OF(marks); i++)
        if (strcasestr(name, marks[i]))
            return true;
    return !name || starts_with(name, "LABEL_");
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
