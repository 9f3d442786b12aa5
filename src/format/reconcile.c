#include "format/reconcile.h"

#include "format/twins.h"

typedef VEC(struct tensor) tensor_list;

static const char *indexed_shard(const struct index *index, uint32_t entry)
{
    return index->shards.items[index->entries.items[entry].shard];
}

enum standing { UNSEEN, SEEN, SHARD_MISSING };

/* Decides on a tensor that is not where the index says. Returns through `keep` whether it stays. */
static bool judge_stray(struct source *source, const struct tensor *tensor, unsigned char *standing,
                        bool *keep)
{
    const char *shard = source->shards.items[tensor->shard].name;
    uint32_t entry = map_get(&source->index->by_name, tensor->name);
    *keep = entry == NOT_FOUND || standing[entry] == UNSEEN;
    if (!*keep)
        return true;
    source->index_damaged = true;
    if (entry == NOT_FOUND)
        return source_add_fault(source, FAULT_REPAIRABLE,
                                "tensor \"%.200s\" is in %s but not in the index", tensor->name,
                                shard);
    standing[entry] = SEEN;
    return source_add_fault(source, FAULT_REPAIRABLE,
                            "tensor \"%.200s\" is in %s, but the index says %s", tensor->name,
                            shard, indexed_shard(source->index, entry));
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

/* Without a `standing`, no index decides, and the first of each name stays. */
static bool keep_one_of_each_name(struct source *source, unsigned char *standing,
                                  tensor_list *twins)
{
    struct model *model = &source->model;
    size_t count = model->tensors.count;
    model->tensors.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct tensor tensor = model->tensors.items[i];
        bool keep = !model_find(model, tensor.name);
        bool is_stray = standing && agreeing_entry(source, &tensor) == NOT_FOUND;
        if (keep && is_stray && !judge_stray(source, &tensor, standing, &keep))
            return false;
        if (!(keep ? model_add(model, tensor) : VEC_PUSH(twins, tensor)))
            return false;
    }
    return true;
}

static bool apply_index(struct source *source, tensor_list *twins)
{
    const struct index *index = source->index;
    AUTO_FREE unsigned char *standing = mem_zeroed(index->entries.count, 1);
    if (!standing || !mark_standing(source, standing) ||
        !keep_one_of_each_name(source, standing, twins))
        return false;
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

struct twin_report {
    struct source *source;
    uint64_t budget;
    size_t overruled; /* the copies that transformers would load in place of the ones kept */
};

static bool report_twin(struct twin_report *report, const struct tensor *twin)
{
    struct source *source = report->source;
    /* There is none if the index puts the tensor in a shard that is missing. */
    const struct tensor *kept = source_find(source, twin->name);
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
    struct twin_report report = {source};
    VEC_EACH (shard, &source->shards)
        if (!add_u64(report.budget, (uint64_t)shard->status.st_size, &report.budget))
            report.budget = UINT64_MAX;
    VEC_EACH (twin, twins)
        if (!report_twin(&report, twin))
            return false;
    if (!report.overruled)
        return true;
    return source_add_notice(source,
                             "transformers would load another copy of %zu tensor%s than stfs "
                             "keeps; to keep that one, name the later shard for it in the index",
                             report.overruled, plural(report.overruled));
}

static bool report_stale_names(struct source *source)
{
    size_t absent = 0;
    const char *example = NULL;
    VEC_EACH (entry, &source->index->entries) {
        if (source_find(source, entry->name))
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
        struct index_row row = {tensor->name, source->shards.items[tensor->shard].name};
        if (!tensor->lost && !index_add_row(&update, row, &tensor->spec, tensor->size))
            return false;
    }
    AUTO_BUF struct buf text = {0};
    if (!index_write(&text, NULL, update))
        return false;
    source->index = index_parse(&text);
    return source->index;
}

bool reconcile_with_index(struct source *source)
{
    AUTO_VEC tensor_list twins = {0};
    if (source->index_origin == INDEX_READ)
        return apply_index(source, &twins) && report_twins(source, &twins);
    if (!keep_one_of_each_name(source, NULL, &twins) || !report_twins(source, &twins))
        return false;
    return source->index_origin == INDEX_STALE ? report_stale_names(source) : make_up_index(source);
}
