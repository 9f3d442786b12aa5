/* Assembles a source from its files. */
#include "format/locate/pipeline.h"
#include "format/locate/shard_set.h"
#include "format/pipeline_read.h"
#include "format/quant/dense.h"
#include "format/reconcile.h"
#include "format/safetensors/header.h"
#include "format/sniff.h"
#include "format/source.h"
#include "format/tamper.h"
#include "format/torch/checkpoint.h"
#include "format/torch/checksums.h"

static struct shard *add_shard(struct source *source, const char *name)
{
    struct shard shard = {.name = arena_strdup(&source->arena, name), .file = NO_FILE};
    if (!shard.name || !VEC_PUSH(&source->shards, shard))
        return NULL;
    return &source->shards.items[source->shards.count - 1];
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
    if (kind != FILE_CHECKPOINT)
        return safetensors_read(source, shard);
    if (checkpoint_read(source, shard, key))
        return true;
    if (last_error()->code == EINVAL)
        sniff_advise_on_archive(shard->file, (uint64_t)shard->status.st_size);
    return false;
}

static bool read_shard(struct source *source, struct shard *shard, const char *key)
{
    enum file_kind kind;
    if (!open_file(source, shard, &kind))
        return false;
    if (kind == FILE_INDEX)
        return FAIL(EINVAL, "%s is JSON text, not a shard", shard->file.path);
    return read_tensors(source, shard, kind, key);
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

/* A shard may be a symlink, as in the Hugging Face cache, but the folders above it may not lead
 * out. */
static bool check_inside_folder(const struct source *source, const char *name)
{
    char home[PATH_MAX], folder[PATH_MAX];
    if (!strchr(name, '/'))
        return true;
    path_folder(home, source->path);
    if (!path_real(home, home) || !path_join(folder, home, name))
        return false;
    path_folder(folder, folder);
    if (!path_real(folder, folder) || path_within(folder, home))
        return true; /* Opening it says what else is wrong. */
    return FAIL(EINVAL,
                "%s: the shard name \"%.300s\" is not a file in the index's own folder, since a "
                "symlink leads out of it; move the shards there, or link to each by itself",
                source->path, name);
}

static bool read_shards(struct source *source, const string_list *names, const char *key)
{
    VEC_EACH (name, names)
        if (!check_inside_folder(source, *name) || !add_shard(source, *name))
            return false;
    VEC_SORT(&source->shards, compare_shards);
    VEC_EACH (shard, &source->shards)
        if (!read_or_miss_shard(source, shard, key))
            return false;
    return reconcile_with_index(source);
}

/* Adds to the last error, which says why the index cannot be read. */
static bool advise_on_index(const struct source *source)
{
    struct error cause = *last_error();
    CLEANUP(listing_free) struct listing set = {0};
    bool can_rebuild = shard_set_find(source->path, &set) && set.names.count;
    *last_error() = cause;
    if (cause.code != EINVAL && cause.code != EFBIG)
        return false;
    if (can_rebuild)
        return FAIL_HINT("or move it away, and -o repair rebuilds it from the shards");
    return FAIL_HINT("download the index again, or name the weights instead");
}

static bool read_index(struct source *source)
{
    AUTO_BUF struct buf text = {0};
    if (!io_slurp(source->path, INDEX_LIMIT, &text))
        return false;
    source->index = index_parse(&text);
    return source->index || FAIL_IN("%s", source->path);
}

static size_t count_present_shards(const struct source *source)
{
    char path[PATH_MAX];
    size_t present = 0;
    VEC_EACH (name, &source->index->shards)
        present += !path_sibling(path, source->path, *name) || path_exists(path);
    return present;
}

static bool read_sharded(struct source *source, const char *key)
{
    if (!read_index(source))
        return advise_on_index(source);
    const string_list *named = &source->index->shards;
    source->index_damaged = source->index->has_bom;
    if (source->index->has_bom &&
        !source_add_fault(source, FAULT_REPAIRABLE,
                          "%s starts with a byte order mark (BOM), which loaders reject",
                          path_name(source->path)))
        return false;
    size_t present = count_present_shards(source);
    if (present && present == named->count)
        return read_shards(source, named, key);

    CLEANUP(listing_free) struct listing set = {0};
    if (!shard_set_find(source->path, &set))
        return false;
    if (!set.names.count)
        return read_shards(source, named, key);
    /* With some of its shards there, the index may be the newer, and a download unfinished. */
    if (present) {
        if (!source_add_notice(source,
                               "a complete set of shards, such as %s, lies beside the index; if "
                               "that is the model, move the index away and add -o repair",
                               set.names.items[0]))
            return false;
        return read_shards(source, named, key);
    }
    source->index_origin = INDEX_STALE;
    source->index_damaged = true;
    if (!source_add_fault(source, FAULT_REPAIRABLE,
                          "%s is stale: none of its shards is there, so the complete set from %s "
                          "to %s counts",
                          path_name(source->path), set.names.items[0],
                          set.names.items[set.names.count - 1]))
        return false;
    return read_shards(source, &set.names, key);
}

static bool read_without_index(struct source *source, const char *key)
{
    CLEANUP(listing_free) struct listing set = {0};
    if (!shard_set_find(source->path, &set))
        return false;
    if (!set.names.count)
        return FAIL(ENOENT, "cannot open %s: %s", source->path, strerror(ENOENT));
    source->index_origin = INDEX_MISSING;
    source->index_damaged = true;
    if (!source_add_fault(
            source, FAULT_REPAIRABLE, "%s is missing, so the complete set from %s to %s counts",
            path_name(source->path), set.names.items[0], set.names.items[set.names.count - 1]))
        return false;
    if (!read_shards(source, &set.names, key))
        return false;
    /* A mount takes the time of its metadata from here. */
    source->index_status = source->shards.items[0].status;
    return true;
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
    /* A lone shard's is shared, since a copy of ten million keys would double the memory. */
    if (!source->index && source->shards.count == 1) {
        source->metadata = source->shards.items[0].metadata;
        return true;
    }
    VEC_EACH (shard, &source->shards) {
        if (shard->file.fd < 0)
            continue;
        VEC_EACH (pair, &shard->metadata.pairs) {
            bool counts = source->is_checkpoint || all_shards_agree(source, pair);
            if (counts && !metadata_set(&source->metadata, pair->key, pair->value))
                return false;
        }
        /* The first shard has every key that all agree on. A checkpoint's each bring their own
         * ties. */
        if (!source->is_checkpoint)
            break;
    }
    return true;
}

/* huggingface_hub notes the ties of a sharded model in the index alone. */
static bool take_index_tie(struct source *source, const struct index_note *note)
{
    if (*note->value.at != '"')
        return true;
    const char *key = json_decode(note->key, &source->arena);
    const char *value = key ? json_decode(note->value, &source->arena) : NULL;
    if (!value)
        return last_error()->code == EINVAL;
    if (!source_find(source, value) || source_find(source, key) || str_eq(key, "format"))
        return true;
    const char *in_shards = metadata_get(&source->metadata, key);
    if (in_shards && !str_eq(in_shards, value))
        return true;
    return metadata_set(&source->index_ties, key, value) &&
           metadata_set(&source->metadata, key, value);
}

static bool gather_index_ties(struct source *source)
{
    if (!source->index || source->is_checkpoint || source->as_released)
        return true;
    VEC_EACH (note, &source->index->notes)
        if (!take_index_tie(source, note))
            return false;
    return true;
}

static bool read_model(struct source *source, const char *key)
{
    if (source->salvaging && !path_exists(source->path))
        return read_without_index(source, key);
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

static bool assemble(struct source *source, struct source_options options)
{
    if (names_a_pipeline(source->path))
        return pipeline_read(source, options,
                             source->salvaging ? source_salvage : source_open_with);
    if (!read_model(source, options.key))
        return false;
    if (source->is_checkpoint && options.verify && !checksums_drop_damaged(source))
        return false;
    if (source->is_checkpoint && !checkpoint_finish(source, !options.untie))
        return false;
    if (!list_tensors(source) || !gather_metadata(source) || !gather_index_ties(source))
        return false;
    if (!source_mark_unchanged(source))
        return false;
    return !options.dequantize || dense_replace_groups(source, options);
}

struct source *source_open(const char *path)
{
    return source_open_with(path, (struct source_options){0});
}

static struct source *open_once(const char *path, struct source_options options, bool salvaging)
{
    AUTO_SOURCE struct source *source = source_new(path);
    if (!source)
        return NULL;
    source->salvaging = salvaging;
    source->is_verified = options.verify;
    source->as_released = options.as_released;
    return assemble(source, options) && source_check_current(source) ? source_ref(source) : NULL;
}

/* A commit may come between the reading of two files. */
static struct source *open_model(const char *path, struct source_options options, bool salvaging)
{
    enum { ATTEMPTS = 3 };
    for (unsigned attempt = 1;; attempt++) {
        struct source *source = open_once(path, options, salvaging);
        if (source || last_error()->code != ESTALE || attempt == ATTEMPTS)
            return source;
    }
}

struct source *source_open_with(const char *path, struct source_options options)
{
    return open_model(path, options, false);
}

struct source *source_salvage(const char *path, struct source_options options)
{
    return open_model(path, options, true);
}
