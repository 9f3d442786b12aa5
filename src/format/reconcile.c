#include "format/reconcile.h"

#include "format/twins.h"

typedef VEC(struct tensor) tensor_list;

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
    if (!*keep)
        return true;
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
    VEC_EACH (tensor, &source->model.tensors) {
        uint32_t entry = agreeing_entry(source, tensor);
        if (entry != NOT_FOUND)
            standing[entry] = SEEN;
    }
    return true;
}

static bool apply_index(struct source *source, tensor_list *twins)
{
    const struct index *index = source->index;
    AUTO_FREE unsigned char *standing = mem_zeroed(index->entries.count, 1);
    AUTO_MAP struct map strays = {0};
    if (!standing || !mark_standing(source, standing))
        return false;
    size_t kept = 0;
    VEC_EACH (tensor, &source->model.tensors) {
        bool keep = true;
        if (agreeing_entry(source, tensor) == NOT_FOUND &&
            !judge_stray(source, tensor, standing, &strays, &keep))
            return false;
        if (keep)
            source->model.tensors.items[kept++] = *tensor;
        else if (!VEC_PUSH(twins, *tensor))
            return false;
    }
    source->model.tensors.count = kept;
    for (uint32_t entry = 0; entry < index->entries.count; entry++) {
        const char *name = index->entries.items[entry].name;
        if (standing[entry] != SEEN && !VEC_PUSH(&source->model.lost, name))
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

/* Without an index to decide, the first of each name stays. */
static bool keep_first_of_each_name(struct source *source, tensor_list *twins)
{
    AUTO_MAP struct map seen = {0};
    size_t kept = 0;
    VEC_EACH (tensor, &source->model.tensors) {
        uint32_t first;
        if (!map_add(&seen, tensor->name, 0, &first))
            return false;
        if (first == NOT_FOUND)
            source->model.tensors.items[kept++] = *tensor;
        else if (!VEC_PUSH(twins, *tensor))
            return false;
    }
    source->model.tensors.count = kept;
    return true;
}

static bool map_names(const struct source *source, struct map *by_name)
{
    VEC_EACH (tensor, &source->model.tensors)
        if (!map_add(by_name, tensor->name, source_position(source, tensor), NULL))
            return false;
    return true;
}

struct twin_report {
    struct source *source;
    uint64_t budget;
    size_t overruled; /* the copies that transformers would load in place of the ones kept */
};

/* `kept` is NULL if the index puts the tensor in a shard that is missing. */
static bool report_twin(struct twin_report *report, const struct tensor *twin,
                        const struct tensor *kept)
{
    struct source *source = report->source;
    struct shard *shard = &source->shards.items[twin->shard];
    const char *winner =
        kept ? source->shards.items[kept->shard].name
             : indexed_shard(source->index, map_get(&source->index->by_name, twin->name));
    bool identical = false;
    if (kept && !twins_are_identical(source, kept, twin, &report->budget, &identical))
        return false;
    if (!identical && source->index_origin != INDEX_READ)
        return FAIL(EINVAL,
                    "%s and %s hold different tensors under the name \"%.200s\", and no index says "
                    "which counts; download the index again, or name one shard to open it alone",
                    winner, shard->name, twin->name);
    /* transformers reads every tensor of every shard, so the last one wins. */
    bool overruled = kept && !identical && twin->shard > kept->shard;
    report->overruled += overruled;
    shard->needs_new_header = true;
    return source_add_fault(source, FAULT_REPAIRABLE,
                            "tensor \"%.200s\" is in two shards; the copy in %s counts, and the "
                            "one in %s is left out%s",
                            twin->name, winner, shard->name,
                            identical   ? ", which is the same"
                            : overruled ? ", which differs and is the one that transformers loads"
                                        : "");
}

static bool report_twins(struct source *source, const tensor_list *twins)
{
    if (!twins->count)
        return true;
    AUTO_MAP struct map by_name = {0};
    if (!map_names(source, &by_name))
        return false;
    struct twin_report report = {source};
    VEC_EACH (shard, &source->shards)
        if (!add_u64(report.budget, (uint64_t)shard->status.st_size, &report.budget))
            report.budget = UINT64_MAX;
    VEC_EACH (twin, twins) {
        uint32_t kept = map_get(&by_name, twin->name);
        if (!report_twin(&report, twin,
                         kept == NOT_FOUND ? NULL : &source->model.tensors.items[kept]))
            return false;
    }
    if (!report.overruled)
        return true;
    return source_add_notice(source,
                             "transformers would load another copy of %zu tensor%s than stfs "
                             "keeps; to keep that one, name the later shard for it in the index",
                             report.overruled, plural(report.overruled));
}

static bool report_stale_names(struct source *source)
{
    AUTO_MAP struct map by_name = {0};
    if (!map_names(source, &by_name))
        return false;
    size_t absent = 0;
    const char *example = NULL;
    VEC_EACH (entry, &source->index->entries) {
        if (map_get(&by_name, entry->name) != NOT_FOUND)
            continue;
        example = example ? example : entry->name;
        absent++;
    }
    if (!absent)
        return true;
    return source_add_notice(source,
                             "the stale index lists %zu tensor%s that these shards lack, such as "
                             "\"%.200s\"; if the index is the newer, download its shards instead",
                             absent, plural(absent), example);
}

static bool make_up_index(struct source *source)
{
    AUTO_FREE struct index_row *rows = mem_zeroed(source->model.tensors.count, sizeof *rows);
    if (!rows)
        return false;
    struct index_update update = {rows};
    VEC_EACH (tensor, &source->model.tensors) {
        if (tensor->lost)
            continue;
        rows[update.count++] =
            (struct index_row){tensor->name, source->shards.items[tensor->shard].name, NULL};
        bool countable = tensor->spec.dtype->id != DTYPE_UNKNOWN;
        if (!add_u64(update.total_size, tensor->size, &update.total_size) ||
            !add_u64(update.parameters_after, countable ? spec_count(&tensor->spec) : 0,
                     &update.parameters_after))
            return FAIL(EINVAL, "the model's size overflows 64 bits");
    }
    AUTO_BUF struct buf text = {0};
    if (!index_write(&text, NULL, update))
        return false;
    source->index = index_parse(&text);
    return source->index;
}

static bool reconcile(struct source *source, tensor_list *twins)
{
    bool sorted_out = source->index_origin == INDEX_READ ? apply_index(source, twins)
                                                         : keep_first_of_each_name(source, twins);
    if (!sorted_out || !report_twins(source, twins))
        return false;
    if (source->index_origin == INDEX_STALE)
        return report_stale_names(source);
    if (source->index_origin == INDEX_MISSING)
        return make_up_index(source);
    return true;
}

bool reconcile_with_index(struct source *source)
{
    tensor_list twins = {0};
    bool reconciled = reconcile(source, &twins);
    free(twins.items);
    return reconciled;
}
