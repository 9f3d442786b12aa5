#include "format/index.h"

#include <limits.h>

void index_free(struct index *index)
{
    if (!index)
        return;
    buf_free(&index->text);
    free(index->entries.items);
    free(index->shards.items);
    free(index->notes.items);
    map_free(&index->by_name);
    arena_free(&index->arena);
    free(index);
}

/* Whether a shard's name stays in the index's folder, or in a subfolder of it. */
static bool index_allows_shard_name(const char *name)
{
    enum { PATH_LIMIT = 1024 };
    if (strlen(name) > PATH_LIMIT)
        return false;
    for (;;) {
        size_t length = strcspn(name, "/");
        bool is_just_dots = length <= 2 && strspn(name, ".") == length;
        if (is_just_dots || length > NAME_MAX)
            return false;
        if (!name[length])
            return true;
        name += length + 1;
    }
}

static struct json_span between(const char *from, const char *to)
{
    return (struct json_span){from, (size_t)(to - from)};
}

static bool find_shard(struct index *index, struct map *shards, struct json_span value,
                       uint32_t *shard)
{
    enum { SHARD_LIMIT = 100000 };
    AUTO_ARENA struct arena scratch = {0};
    const char *name = json_decode(value, &scratch);
    if (!name)
        return false;
    *shard = map_get(shards, name);
    if (*shard != NOT_FOUND)
        return true;
    if (!index_allows_shard_name(name))
        return FAIL(EINVAL, "the shard name \"%.300s\" is not a file in the index's own folder",
                    name);
    if (index->shards.count == SHARD_LIMIT)
        return FAIL(EINVAL, "it names more shards than the limit of %d", SHARD_LIMIT);
    *shard = (uint32_t)index->shards.count;
    const char *kept = arena_strdup(&index->arena, name);
    return kept && map_add(shards, kept, *shard, NULL) && VEC_PUSH(&index->shards, kept);
}

static bool add_entry(struct index *index, struct map *shards, struct json_span key,
                      struct json_span value)
{
    struct index_entry entry = {json_decode(key, &index->arena), key, 0};
    uint32_t twin;
    if (!entry.name || !find_shard(index, shards, value, &entry.shard) ||
        !map_add(&index->by_name, entry.name, index->entries.count, &twin))
        return false;
    if (twin == NOT_FOUND)
        return VEC_PUSH(&index->entries, entry);
    return index->entries.items[twin].shard == entry.shard ||
           FAIL(EINVAL, "duplicate name: it puts the tensor \"%.200s\" in two shards", entry.name);
}

static bool read_weight_map(struct index *index, struct json *json)
{
    if (index->weight_map.at)
        return json_fail(json, "\"weight_map\" is given twice");
    AUTO_MAP struct map shards = {0};
    json_peek(json);
    const char *start = json->at, *last_end = NULL;
    struct json_span key, value;
    for (json_enter(json, '{'); json_member(json, &key) && json_string(json, &value);) {
        if (!last_end) {
            index->opening = between(start, key.at);
            index->colon = between(key.at + key.length, value.at);
        } else if (!index->comma.at) {
            index->comma = between(last_end, key.at);
        }
        last_end = json->at;
        if (!add_entry(index, &shards, key, value))
            return false;
    }
    if (last_end)
        index->closing = between(last_end, json->at);
    index->weight_map = between(start, json->at);
    return !json->failed || FAIL_IN("weight_map");
}

static bool read_notes(struct index *index, struct json *json)
{
    struct json_span key, value;
    index->notes.count = 0; /* Of two such objects, loaders take the last. */
    for (json_enter(json, '{'); json_member(json, &key) && json_skip(json, &value);) {
        if (json_is(key, "total_size"))
            index->total_size = value;
        else if (json_is(key, "total_parameters"))
            index->total_parameters = value;
        if (!VEC_PUSH(&index->notes, (struct index_note){key, value}))
            return false;
    }
    return !json->failed;
}

static bool read_document(struct index *index)
{
    struct json json = json_open_typed(index->text.data, index->text.length);
    index->has_bom = json.start != index->text.data;
    struct json_span key;
    bool ok = true;
    for (json_enter(&json, '{'); ok && json_member(&json, &key);) {
        if (json_is(key, "weight_map"))
            ok = read_weight_map(index, &json);
        else if (json_is(key, "metadata") && json_peek(&json) == '{')
            ok = read_notes(index, &json);
        else
            ok = json_skip(&json, NULL);
    }
    if (!ok || !json_finish(&json))
        return false;
    if (!index->weight_map.at)
        return FAIL(EINVAL, "it is JSON, but not a model's index: it has no \"weight_map\"");
    return true;
}

/* The number of the first line that is a merge conflict's marker, or 0. */
static size_t conflict_line(const char *text)
{
    for (size_t line = 1; text; line++) {
        if (starts_with(text, "<<<<<<<"))
            return line;
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
    return 0;
}

struct index *index_parse(struct buf *text)
{
    struct index *index = buf_ok(text) ? mem_zeroed(1, sizeof *index) : NULL;
    if (!index) {
        buf_free(text);
        return NULL;
    }
    index->text = *text;
    *text = (struct buf){0};
    if (read_document(index))
        return index;
    size_t line = conflict_line(index->text.data);
    if (line)
        error_set(EINVAL,
                  "it has merge conflict markers (<<<<<<<) at line %zu; resolve the conflict, or "
                  "restore the file with `git checkout`",
                  line);
    index_free(index);
    return NULL;
}
