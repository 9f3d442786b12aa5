/* Assembles a source from its files. */
#include "base/overlap.h"
#include "format/gguf/split.h"
#include "format/locate/pipeline.h"
#include "format/locate/shard_set.h"
#include "format/pipeline_read.h"
#include "format/reconcile.h"
#include "format/sniff.h"
#include "format/source.h"
#include "format/tamper.h"
#include "quant/dequantise.h"

static struct shard *add_shard(struct source *source, const char *name)
{
    struct shard shard = {.name = arena_strdup(&source->arena, name), .file = NO_FILE};
    if (!shard.name || !VEC_PUSH(&source->shards, shard))
        return NULL;
    return &source->shards.items[source->shards.count - 1];
}

/* Gives no container for an index. */
static bool open_file(struct source *source, struct shard *shard,
                      const struct container **container)
{
    char path[PATH_MAX];
    if (!path_sibling(path, source->path, shard->name))
        return false;
    struct source_file *file =
        shard->bytes ? (struct source_file *)shard->bytes : source_file_open(path);
    if (!file || !(shard->bytes = model_own(&source->model, &file->expr)))
        return false;
    shard->file = file->file;
    shard->status = file->status;
    return sniff(shard->file, container);
}

static void give_up_file(struct shard *shard)
{
    if (shard->bytes)
        file_close(&((struct source_file *)shard->bytes)->file);
    shard->bytes = NULL;
    shard->file.fd = -1;
}

static bool read_tensors(struct source *source, struct shard *shard,
                         const struct container *container, const struct source_options *options)
{
    if (container_is_written(source->container))
        source->container = container;
    const struct container *named = container_of_name(shard->name);
    bool is_misnamed = named && named != container && container_is_written(container);
    if (is_misnamed && !source_add_notice(source, "%s is a %s, whatever its name says", shard->name,
                                          container->name))
        return false;
    return container->read(source, shard, options);
}

static bool read_shard(struct source *source, struct shard *shard,
                       const struct source_options *options)
{
    const struct container *container;
    if (!open_file(source, shard, &container))
        return false;
    if (!container)
        return FAIL(EINVAL, "%s is JSON text, not a shard", shard->file.path);
    if (source_is_gguf(source) != container->is_gguf)
        return FAIL(EINVAL, "%s is a %s, unlike the rest of the model", shard->file.path,
                    container->name);
    return read_tensors(source, shard, container, options) &&
           (!source_is_gguf(source) || split_check_member(source, shard));
}

/* A shard that is absent or no model is missing data. Any other failure says nothing about it. */
static bool read_or_miss_shard(struct source *source, struct shard *shard,
                               const struct source_options *options)
{
    size_t tensors_before = source->model.tensors.count;
    if (read_shard(source, shard, options))
        return true;
    const struct error *error = last_error();
    if (error->code == EMFILE)
        return FAIL_HINT("each shard needs a descriptor, so raise the limit with `ulimit -n`");
    if (error->code != ENOENT && error->code != EINVAL)
        return false;
    source->model.tensors.count = tensors_before;
    shard->needs_new_header = true;
    give_up_file(shard);
    return error->code == ENOENT
               ? source_add_fault(source, FAULT_DATA_MISSING, "the shard %s is missing",
                                  shard->name)
               : source_add_fault(source, FAULT_DATA_MISSING, "%s", error->message);
}

static int compare_shards(const void *a, const void *b)
{
    return strverscmp(((const struct shard *)a)->name, ((const struct shard *)b)->name);
}

/* A shard may be a symlink, as in the Hugging Face cache, but no folder above it may lead out. */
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

/* Opens a shard, and gets the start of it into the cache. Reading it meets any failure again. */
static void fetch_shard(void *context, size_t index)
{
    struct source *source = context;
    struct shard *shard = &source->shards.items[index];
    char path[PATH_MAX], first;
    struct source_file *file =
        path_sibling(path, source->path, shard->name) ? source_file_open(path) : NULL;
    if (!file)
        return;
    shard->bytes = &file->expr;
    (void)!file_read(file->file, &first, 1, 0);
}

static bool read_fetched_shards(struct source *source, const struct source_options *options)
{
    bool ok = true;
    overlap_waits(source->shards.count, fetch_shard, source);
    VEC_EACH (shard, &source->shards) {
        /* The model owns only those that it has read. */
        if (ok)
            ok = read_or_miss_shard(source, shard, options);
        else
            expr_unref(shard->bytes);
    }
    return ok;
}

static bool read_shards(struct source *source, const string_list *names,
                        const struct source_options *options)
{
    VEC_EACH (name, names)
        if (!check_inside_folder(source, *name) || !add_shard(source, *name))
            return false;
    VEC_SORT(&source->shards, compare_shards);
    return read_fetched_shards(source, options) && reconcile_with_index(source);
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

/* The file was opened as the only shard, and is none. */
static bool read_index(struct source *source)
{
    struct shard *opened = source->shards.items;
    AUTO_BUF struct buf text = {0};
    source->index_status = opened->status;
    bool is_read = file_slurp(opened->file, (uint64_t)opened->status.st_size, INDEX_LIMIT, &text);
    give_up_file(opened);
    source->shards.count = 0;
    if (!is_read)
        return false;
    source->index = index_parse(&text);
    return source->index || FAIL_IN("%s", source->path);
}

struct census {
    const struct source *source;
    atomic_size_t present;
};

static void count_shard(void *context, size_t index)
{
    struct census *census = context;
    const char *name = census->source->index->shards.items[index];
    char path[PATH_MAX];
    census->present += !path_sibling(path, census->source->path, name) || path_exists(path);
}

static size_t count_present_shards(const struct source *source)
{
    struct census census = {source};
    overlap_waits(source->index->shards.count, count_shard, &census);
    return census.present;
}

/* Takes a complete set of shards for the model, in place of an index that is stale or missing. */
static bool read_set(struct source *source, const string_list *set,
                     const struct source_options *options)
{
    source->index_origin = source->index ? INDEX_STALE : INDEX_MISSING;
    source->index_damaged = true;
    return source_add_fault(source, FAULT_REPAIRABLE,
                            "%s is %s, so the complete set from %s to %s counts",
                            path_name(source->path),
                            source->index ? "stale: none of its shards is there" : "missing",
                            set->items[0], set->items[set->count - 1]) &&
           read_shards(source, set, options);
}

static bool read_sharded(struct source *source, const struct source_options *options)
{
    CLEANUP(listing_free) struct listing set = {0};
    if (!read_index(source))
        return advise_on_index(source);
    source->index_damaged = source->index->has_bom;
    if (source->index->has_bom &&
        !source_add_fault(source, FAULT_REPAIRABLE,
                          "%s starts with a byte order mark (BOM), which loaders reject",
                          path_name(source->path)))
        return false;
    size_t present = count_present_shards(source);
    bool is_whole = present && present == source->index->shards.count;
    if (!is_whole && !shard_set_find(source->path, &set))
        return false;
    if (set.names.count && !present)
        return read_set(source, &set.names, options);
    /* With some of its shards there, the index may be the newer, and a download unfinished. */
    if (set.names.count &&
        !source_add_notice(source,
                           "a complete set of shards, such as %s, lies beside the index; if "
                           "that is the model, move the index away and add -o repair",
                           set.names.items[0]))
        return false;
    return read_shards(source, &source->index->shards, options);
}

static bool read_without_index(struct source *source, const struct source_options *options)
{
    CLEANUP(listing_free) struct listing set = {0};
    if (!shard_set_find(source->path, &set))
        return false;
    if (!set.names.count)
        return FAIL(ENOENT, "cannot open %s: %s", source->path, strerror(ENOENT));
    if (!read_set(source, &set.names, options))
        return false;
    /* A mount takes the time of its metadata from here. */
    source->index_status = source->shards.items[0].status;
    return true;
}

static bool read_rest_of_split(struct source *source, const struct source_options *options)
{
    char name[PATH_MAX];
    struct split_place place = split_place_of(&source->shards.items[0].metadata);
    if (place.count == 1)
        return true;
    if (!split_check_first(source))
        return false;
    for (place.position = 1; place.position < place.count; place.position++) {
        struct shard *shard =
            split_name(name, path_name(source->path), place) ? add_shard(source, name) : NULL;
        if (!shard || !read_or_miss_shard(source, shard, options))
            return false;
    }
    return true;
}

/* A checkpoint's tensor may be lost because its description makes no sense. */
static bool note_lost(struct source *source, const struct tensor *tensor)
{
    return VEC_PUSH(&source->model.lost, tensor->name) &&
           (source->container->has_views || VEC_PUSH(&source->without_data, *tensor));
}

static bool list_tensors(struct source *source)
{
    size_t kept = 0;
    VEC_EACH (tensor, &source->model.tensors) {
        source->shards.items[tensor->shard].tensor_count += !tensor->lost;
        if (!tensor->lost)
            source->model.tensors.items[kept++] = *tensor;
        else if (!note_lost(source, tensor))
            return false;
    }
    source->model.tensors.count = kept;
    if (source->model.by_name.count == kept)
        return true;
    map_free(&source->model.by_name);
    for (size_t i = 0; i < kept; i++)
        if (!map_add(&source->model.by_name, source->model.tensors.items[i].name, i, NULL))
            return false;
    return true;
}

static bool all_shards_agree(const struct source *source, const struct pair *pair)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !metadata_has(&shard->metadata, *pair))
            return false;
    return true;
}

static bool gather_metadata(struct source *source)
{
    if (source_is_split(source))
        return split_finish(source);
    /* A lone shard's is shared, since a copy of ten million keys would double the memory. */
    if (!source->index && source->shards.count == 1) {
        source->model.metadata = source->shards.items[0].metadata;
        return true;
    }
    VEC_EACH (shard, &source->shards) {
        if (shard->file.fd < 0)
            continue;
        VEC_EACH (pair, &shard->metadata.pairs) {
            bool counts = source->container->has_views || all_shards_agree(source, pair);
            if (counts && !metadata_put(&source->model.metadata, *pair))
                return false;
        }
        /* The first has every key that all agree on, but each checkpoint has its own ties. */
        if (!source->container->has_views)
            break;
    }
    VEC_EACH (shard, &source->shards)
        VEC_EACH (pair, &shard->metadata.pairs)
            if (!metadata_has(&source->model.metadata, *pair) &&
                !VEC_PUSH(&source->model.partial_metadata, *pair))
                return false;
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
    const char *in_shards = metadata_get(&source->model.metadata, key);
    if (in_shards && !str_eq(in_shards, value))
        return true;
    return metadata_set(&source->index_ties, key, value) &&
           metadata_set(&source->model.metadata, key, value);
}

static bool gather_index_ties(struct source *source)
{
    if (!source->index || source->container->has_views || source->as_released)
        return true;
    VEC_EACH (note, &source->index->notes)
        if (!take_index_tie(source, note))
            return false;
    return true;
}

static bool read_model(struct source *source, const struct source_options *options)
{
    if (source->salvaging && !path_exists(source->path))
        return read_without_index(source, options);
    const struct container *container;
    struct shard *shard = add_shard(source, path_name(source->path));
    if (!shard || !open_file(source, shard, &container))
        return false;
    if (container)
        return read_tensors(source, shard, container, options) &&
               (!source_is_gguf(source) || options->alone || read_rest_of_split(source, options));
    return read_sharded(source, options);
}

/* A header that tells of the quantisation cannot be kept. */
static bool outdate_headers(struct source *source, const struct model *dense)
{
    VEC_EACH (stored, &source->model.tensors) {
        const struct tensor *tensor = model_find(dense, stored->name);
        source->shards.items[stored->shard].needs_new_header |= !tensor || tensor->recipe;
    }
    VEC_EACH (shard, &source->shards) {
        struct metadata rest = {0};
        bool ok = dequantise_metadata(&rest, &shard->metadata);
        shard->needs_new_header |= rest.pairs.count != shard->metadata.pairs.count;
        if (shard->metadata.pairs.items != source->model.metadata.pairs.items)
            metadata_free(&shard->metadata);
        shard->metadata = rest;
        if (!ok)
            return false;
    }
    source->index_damaged = true;
    return true;
}

static bool make_dense(struct source *source, const struct source_options *options)
{
    AUTO_MODEL struct model dense = {0};
    enum survey_kind kind = options->unrefined ? SURVEY_UNREFINED : SURVEY_THOROUGH;
    if (!dequantise(&dense, &source->model, options->dense_dtype, kind)) {
        if (source->fault_counts[FAULT_DATA_MISSING])
            error_append("the model is incomplete, so download it again");
        else if (last_error()->code == EINVAL)
            error_append("without -o dequantize its tensors show as they are stored");
        return FAIL_IN("cannot dequantise %s", source->path);
    }
    if (!dense.tensors.count)
        return true;
    if (!outdate_headers(source, &dense))
        return false;
    struct model stored = source->model;
    source->model = dense;
    source->is_dequantised = true;
    dense = stored;
    return true;
}

static bool assemble(struct source *source, struct source_options options)
{
    if (names_a_pipeline(source->path))
        return pipeline_read(source, options, source_open_with);
    if (!read_model(source, &options))
        return false;
    if (source->container->finish && !source->container->finish(source, &options))
        return false;
    if (!list_tensors(source) || !gather_metadata(source) || !gather_index_ties(source))
        return false;
    return source_mark_unchanged(source) && (!options.dequantize || make_dense(source, &options));
}

struct source *source_open(const char *path)
{
    return source_open_with(path, (struct source_options){0});
}

struct source *source_new(const char *path)
{
    AUTO_SOURCE struct source *source = mem_zeroed(1, sizeof *source);
    if (!source)
        return NULL;
    atomic_init(&source->references, 1);
    source->container = &safetensors_container;
    source->model.path = source->path = arena_strdup(&source->arena, path);
    return source->path ? source_ref(source) : NULL;
}

static struct source *open_once(const char *path, struct source_options options)
{
    AUTO_SOURCE struct source *source = source_new(path);
    if (!source)
        return NULL;
    source->salvaging = options.for_repair;
    source->is_verified = options.verify;
    source->as_released = options.as_released;
    return assemble(source, options) && source_check_current(source) ? source_ref(source) : NULL;
}

/* A commit may come between the reading of two files. */
struct source *source_open_with(const char *path, struct source_options options)
{
    enum { ATTEMPTS = 3 };
    for (unsigned attempt = 1;; attempt++) {
        struct source *source = open_once(path, options);
        if (source || last_error()->code != ESTALE || attempt == ATTEMPTS)
            return source;
    }
}
