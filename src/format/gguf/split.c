#include "format/gguf/split.h"

#include "format/gguf/gguf.h"
#include "model/typed.h"

#define POSITION_KEY "split.no"
#define COUNT_KEY "split.count"
#define TENSORS_KEY "split.tensors.count"
#define TAIL "-00001-of-00002" GGUF_SUFFIX

struct split_place split_place_of(const struct metadata *metadata)
{
    struct split_place place = {0};
    /* llama-gguf-split leaves a count of 0 in what it has joined. */
    if (!metadata_count(metadata, COUNT_KEY, &place.count) || place.count <= 1)
        return (struct split_place){0, 1};
    metadata_count(metadata, POSITION_KEY, &place.position);
    return place;
}

bool split_is_key(const char *key)
{
    return str_eq(key, POSITION_KEY) || str_eq(key, COUNT_KEY) || str_eq(key, TENSORS_KEY);
}

static bool set_key(struct metadata *metadata, const char *key, enum value_type type,
                    uint64_t value, struct arena *arena)
{
    return metadata_set_integer(metadata, key, type, (int64_t)value, arena);
}

bool split_set_keys(struct metadata *metadata, struct split_place place, uint64_t tensors,
                    struct arena *arena)
{
    return set_key(metadata, POSITION_KEY, VALUE_U16, place.position, arena) &&
           set_key(metadata, COUNT_KEY, VALUE_U16, place.count, arena) &&
           set_key(metadata, TENSORS_KEY, VALUE_I32, tensors, arena);
}

bool split_place_of_name(const char *name, struct split_place *place)
{
    if (strlen(name) < strlen(TAIL))
        return false;
    const char *tail = name + strlen(name) - strlen(TAIL);
    for (size_t i = 0; TAIL[i]; i++)
        if (is_digit(TAIL[i]) ? !is_digit(tail[i]) : tail[i] != TAIL[i])
            return false;
    uint64_t number = strtoul(tail + 1, NULL, 10);
    *place = (struct split_place){number - 1, strtoul(strrchr(tail, '-') + 1, NULL, 10)};
    return number >= 1 && number <= place->count;
}

bool split_name(PATH_OUT(file), const char *name, struct split_place place)
{
    struct split_place own;
    size_t ending = split_place_of_name(name, &own) ? strlen(TAIL)
                    : ends_with(name, GGUF_SUFFIX)  ? strlen(GGUF_SUFFIX)
                                                    : 0;
    int stem = (int)(strlen(name) - ending);
    if (place.count == 1)
        return path_format(file, "%.*s" GGUF_SUFFIX, stem, name);
    return path_format(file, "%.*s-%05" PRIu64 "-of-%05" PRIu64 GGUF_SUFFIX, stem, name,
                       place.position + 1, place.count);
}

bool split_check_first(const struct source *source)
{
    struct split_place place = split_place_of(&source->shards.items[0].metadata), named;
    if (place.count > SPLIT_LIMIT || place.position >= place.count)
        return FAIL(EINVAL, "%s claims to be file %" PRIu64 " of %" PRIu64 "; download it again",
                    source->path, place.position + 1, place.count);
    if (!place.position && split_place_of_name(source->path, &named) && !named.position &&
        named.count == place.count)
        return true;
    return FAIL(
        EINVAL,
        "%s is file %" PRIu64 " of a split set of %" PRIu64
        "; put all of them in one folder, and name the first, NAME-00001-of-%05" PRIu64 GGUF_SUFFIX,
        source->path, place.position + 1, place.count, place.count);
}

bool split_check_member(const struct source *source, const struct shard *shard)
{
    struct split_place place = split_place_of(&shard->metadata);
    if (place.count == split_place_of(&source->shards.items[0].metadata).count &&
        place.position == (uint64_t)(shard - source->shards.items))
        return true;
    return FAIL(EINVAL, "%s says that it is file %" PRIu64 " of %" PRIu64 ", unlike its name",
                shard->file.path, place.position + 1, place.count);
}

/* Files of two splits of one model can have the same names, and leave tensors out between them. */
static bool check_count(struct source *source)
{
    struct shard *first = source->shards.items;
    uint64_t count = 0, found = source->model.tensors.count;
    if (source->fault_counts[FAULT_DATA_MISSING] ||
        (metadata_count(&first->metadata, TENSORS_KEY, &count) && count == found))
        return true;
    first->needs_new_header = true;
    return source_add_fault(source, count > found ? FAULT_DATA_MISSING : FAULT_REPAIRABLE,
                            "%s counts %" PRIu64 " tensors, but the files of its set hold %" PRIu64,
                            first->name, count, found);
}

bool split_finish(struct source *source)
{
    VEC_EACH (pair, &source->shards.items[0].metadata.pairs)
        if (!split_is_key(pair->key) && !metadata_put(&source->model.metadata, *pair))
            return false;
    return check_count(source);
}
