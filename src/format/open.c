/* Assembles a source from its files, and holds a sharded one against its index. */
#include "format/safetensors.h"
#include "format/sniff.h"
#include "format/source.h"
#include "format/tamper.h"
#include "format/torch/checkpoint.h"

static struct shard *add_shard(struct source *source, const char *name)
{
    struct shard shard = {.name = arena_strdup(&source->arena, name), .file = NO_FILE};
    return shard.name && VEC_PUSH(&source->shards, shard)
               ? &source->shards.items[source->shards.count - 1]
               : NULL;
}

static bool open_file(struct source *source, struct shard *shard, enum file_kind *kind)
{
    char path[PATH_MAX];
    if (!path_sibling(path, source->path, shard->name))
        return false;
    const char *shown = arena_strdup(&source->arena, path);
    return shown && file_open_regular(&shard->file, shown, &shard->status) &&
           sniff(shard->file, kind);
}

static bool read_tensors(struct source *source, struct shard *shard, enum file_kind kind,
                         const char *key)
{
    return kind == FILE_CHECKPOINT ? checkpoint_read(source, shard, key)
                                   : safetensors_read(source, shard);
}

static bool read_shard(struct source *source, struct shard *shard, const char *key)
{
    enum file_kind kind;
    if (!open_file(source, shard, &kind))
        return false;
    return kind != FILE_INDEX ? read_tensors(source, shard, kind, key)
                              : FAIL(EINVAL, "%s is JSON text, not a shard", shard->file.path);
}

/* A shard that is absent or no model is missing data. Any other failure says nothing about it. */
static bool read_or_miss_shard(struct source *source, struct shard *shard, const char *key)
{
    size_t tensors_before = source->tensors.count;
    if (read_shard(source, shard, key))
        return true;
    const struct error *error = last_error();
    if (error->code == EMFILE)
        return FAIL_HINT("each shard needs a descriptor, so raise the limit with `ulimit -n`");
    if (error->code != ENOENT && error->code != EINVAL)
        return false;
    source->tensors.count = tensors_before;
    file_close(&shard->file);
    return error->code == ENOENT
               ? source_add_fault(source, FAULT_DATA_MISSING, "the shard %s is missing",
                                  shard->name)
               : source_add_fault(source, FAULT_DATA_MISSING, "%s", error->message);
}

static int compare_shards(const void *a, const void *b)
{
    return strverscmp(((const struct shard *)a)->name, ((const struct shard *)b)->name);
}

static const char *indexed_shard(const struct index *index, uint32_t entry)
{
    return index->shards.items[index->entries.items[entry].shard];
}

enum standing { UNSEEN, SEEN, SHARD_MISSING };

/* Decides on a tensor that is not where the index says. Returns through `keep` whether it stays. */
static bool judge_stray(struct source *source, struct tensor *tensor, unsigned char *standing,
                        struct map *strays, bool *keep)
{
    struct shard *shard = &source->shards.items[tensor->shard];
    uint32_t entry = map_get(&source->index->by_name, tensor->name), twin;
    if (!map_add(strays, tensor->name, tensor->shard, &twin))
        return false;
    *keep = twin == NOT_FOUND && (entry == NOT_FOUND || standing[entry] == UNSEEN);
    if (!*keep) {
        shard->damaged = true;
        const char *winner = twin != NOT_FOUND && entry == NOT_FOUND
                                 ? source->shards.items[twin].name
                                 : indexed_shard(source->index, entry);
        return source_add_fault(source, FAULT_REPAIRABLE,
                                "tensor \"%.200s\" is in two shards; the copy in %s counts, and "
                                "the one in %s is left out",
                                tensor->name, winner, shard->name);
    }
    source->index_damaged = true;
    if (entry == NOT_FOUND)
        return source_add_fault(source, FAULT_REPAIRABLE,
                                "tensor \"%.200s\" is in %s but not in the index", tensor->name,
                                shard->name);
    standing[entry] = SEEN;
    return source_add_fault(source, FAULT_REPAIRABLE,
                            "tensor \"%.200s\" is in %s, but the index says %s", tensor->name,
                            shard->name, indexed_shard(source->index, entry));
}

/* The index entry that puts `tensor` where it is, or NOT_FOUND. */
static uint32_t agreeing_entry(const struct source *source, const struct tensor *tensor)
{
    uint32_t entry = map_get(&source->index->by_name, tensor->name);
    bool agrees = entry != NOT_FOUND && str_eq(indexed_shard(source->index, entry),
                                               source->shards.items[tensor->shard].name);
    return agrees ? entry : NOT_FOUND;
}

static bool mark_standing(const struct source *source, unsigned char *standing)
{
    AUTO_MAP struct map missing = {0};
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd < 0 && !map_add(&missing, shard->name, 0, NULL))
            return false;
    for (uint32_t entry = 0; entry < source->index->entries.count; entry++)
        if (map_get(&missing, indexed_shard(source->index, entry)) != NOT_FOUND)
            standing[entry] = SHARD_MISSING;
    VEC_EACH (tensor, &source->tensors) {
        uint32_t entry = agreeing_entry(source, tensor);
        if (entry != NOT_FOUND)
            standing[entry] = SEEN;
    }
    return true;
}

static bool compare_with_index(struct source *source)
{
    const struct index *index = source->index;
    AUTO_FREE unsigned char *standing = mem_zeroed(index->entries.count, 1);
    AUTO_MAP struct map strays = {0};
    if (!standing || !mark_standing(source, standing))
        return false;
    size_t kept = 0;
    VEC_EACH (tensor, &source->tensors) {
        bool keep = true;
        if (agreeing_entry(source, tensor) == NOT_FOUND &&
            !judge_stray(source, tensor, standing, &strays, &keep))
            return false;
        if (keep)
            source->tensors.items[kept++] = *tensor;
    }
    source->tensors.count = kept;
    for (uint32_t entry = 0; entry < index->entries.count; entry++) {
        const char *name = index->entries.items[entry].name;
        if (standing[entry] != SEEN && !VEC_PUSH(&source->lost, name))
            return false;
        if (standing[entry] == UNSEEN &&
            !source_add_fault(source, FAULT_DATA_MISSING,
                              "tensor \"%.200s\" is missing: the index puts it in %s, but no shard "
                              "has it",
                              name, indexed_shard(index, entry)))
            return false;
    }
    return true;
}

static bool read_sharded(struct source *source, const char *key)
{
    struct buf text = {0};
    if (!io_slurp(source->path, HEADER_LIMIT, &text)) {
        buf_free(&text);
        return false;
    }
    if (!(source->index = index_parse(&text)))
        return FAIL_IN("%s", source->path);
    source->index_damaged = source->index->has_bom;
    if (source->index->has_bom &&
        !source_add_fault(source, FAULT_REPAIRABLE,
                          "%s starts with a byte order mark (BOM), which loaders reject",
                          path_name(source->path)))
        return false;
    VEC_EACH (name, &source->index->shards)
        if (!add_shard(source, *name))
            return false;
    VEC_SORT(&source->shards, compare_shards);
    VEC_EACH (shard, &source->shards)
        if (!read_or_miss_shard(source, shard, key))
            return false;
    return compare_with_index(source);
}

static bool list_tensors(struct source *source)
{
    size_t kept = 0;
    VEC_EACH (tensor, &source->tensors) {
        if (!tensor->lost)
            source->tensors.items[kept++] = *tensor;
        else if (!VEC_PUSH(&source->lost, tensor->name))
            return false;
    }
    source->tensors.count = kept;
    if (source->by_name.count == kept)
        return true;
    map_free(&source->by_name);
    for (size_t i = 0; i < kept; i++)
        if (!map_add(&source->by_name, source->tensors.items[i].name, i, NULL))
            return false;
    return true;
}

static bool all_shards_agree(const struct source *source, const struct pair *pair)
{
    VEC_EACH (shard, &source->shards) {
        const char *value = metadata_get(&shard->metadata, pair->key);
        if (shard->file.fd >= 0 && (!value || !str_eq(value, pair->value)))
            return false;
    }
    return true;
}

static bool gather_metadata(struct source *source)
{
    /* Shared, since a copy of ten million keys would double the memory. */
    if (source->shards.count == 1) {
        source->metadata = source->shards.items[0].metadata;
        return true;
    }
    VEC_EACH (shard, &source->shards) {
        if (shard->file.fd < 0)
            continue;
        VEC_EACH (pair, &shard->metadata.pairs)
            if ((source->is_checkpoint || all_shards_agree(source, pair)) &&
                !metadata_set(&source->metadata, pair->key, pair->value))
                return false;
        if (!source->is_checkpoint) /* whose shards each bring their own ties */
            break;
    }
    return true;
}

static bool read_model(struct source *source, const char *key)
{
    enum file_kind kind;
    struct shard *shard = add_shard(source, path_name(source->path));
    if (!shard || !open_file(source, shard, &kind))
        return false;
    if (kind != FILE_INDEX)
        return read_tensors(source, shard, kind, key);
    source->index_status = shard->status;
    file_close(&shard->file);
    source->shards.count = 0;
    return read_sharded(source, key);
}

struct source *source_open(const char *path)
{
    return source_open_with(path, (struct checkpoint_options){0});
}

struct source *source_open_with(const char *path, struct checkpoint_options options)
{
    AUTO_SOURCE struct source *source = source_new(path);
    bool opened = source && read_model(source, options.key) &&
                  (!source->is_checkpoint || checkpoint_finish(source, !options.untie)) &&
                  list_tensors(source) && gather_metadata(source) && source_mark_unchanged(source);
    return opened ? source_ref(source) : NULL;
}
