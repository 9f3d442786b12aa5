#include "format/locate/folder.h"

#include "arch/config.h"
#include "base/mounts.h"
#include "base/switched_file.h"
#include "format/gguf/gguf.h"
#include "format/gguf/split.h"
#include "format/locate/hub.h"
#include "format/locate/pipeline.h"
#include "format/locate/shard_set.h"
#include "format/locate/stranded_links.h"
#include "format/locate/weights_hint.h"
#include "format/locate/weights_name.h"
#include "format/safetensors/header.h"
#include "format/sniff.h"

enum { CANDIDATES_SHOWN = 12 };

static bool is_reachable_folder(const char *path)
{
    return !mounts_lie_behind(path) && path_is_folder(path);
}

static bool is_visible_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return name[0] != '.' && path_join(path, folder, name) && !mounts_lie_behind(path) &&
           !path_is_folder(path) && !is_switched_gap(path);
}

/* A variant's name goes before or behind the word: *.fp16.index.json or *.index.fp16.json. */
bool is_index_of_any_format(const char *name)
{
    return strstr(name, ".index.") && ends_with(name, ".json");
}

static bool is_index(const char *name)
{
    return is_index_of_any_format(name) && strstr(name, SAFETENSORS_SUFFIX ".");
}

/* Adds the shards of an index to `claimed`. One that cannot be read will be reported if chosen. */
static bool claim_shards(const char *folder, const char *name, struct map *claimed,
                         struct arena *arena)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct index *index = path_join(path, folder, name) && io_slurp(path, INDEX_LIMIT, &text)
                              ? index_parse(&text)
                              : NULL;
    if (!index)
        return last_error()->code != ENOMEM;
    bool ok = true;
    VEC_EACH (shard, &index->shards) {
        const char *copy = ok ? arena_strdup(arena, *shard) : NULL;
        ok = copy && map_add(claimed, copy, 0, NULL);
    }
    index_free(index);
    return ok;
}

/* Beside an index, a stray shard and Mistral's second copy of the weights are no other model. */
static bool looks_indexed(const char *name)
{
    return strstr(name, "-of-") || starts_with(name, "consolidated");
}

/* Unlike the optimizer.pt and training_args.bin that a trainer leaves beside it. */
static bool is_usual_checkpoint(const char *folder, const char *name)
{
    return (starts_with(name, "pytorch_model") || starts_with(name, "diffusion_pytorch_model") ||
            starts_with(name, "adapter_model")) &&
           ends_with(name, ".bin");
}

static bool is_checkpoint_index(const char *folder, const char *name)
{
    return is_index_of_any_format(name) && strstr(name, ".bin.");
}

static bool is_any_checkpoint(const char *folder, const char *name)
{
    char path[PATH_MAX];
    bool has_ending = ends_with(name, ".pt") || ends_with(name, ".pth") ||
                      ends_with(name, ".ckpt") || ends_with(name, ".bin");
    if (!has_ending || !path_join(path, folder, name))
        return false;
    return !mounts_lie_behind(path) && sniff_checkpoint(path);
}

/* Each kind counts only where the folder has no model of an earlier kind. */
static bool find_checkpoints(const char *folder, const struct listing *listing, string_list *models)
{
    static bool (*const kinds[])(const char *, const char *) = {
        is_checkpoint_index, is_usual_checkpoint, is_any_checkpoint};
    for (size_t i = 0; i < COUNT_OF(kinds) && !models->count; i++)
        VEC_EACH (name, &listing->names)
            if (kinds[i](folder, *name) && is_visible_file(folder, *name) &&
                !VEC_PUSH(models, *name))
                return false;
    return true;
}

/* A split set counts by its first file, and a projector for images only where it is alone. */
static bool find_gguf(const char *folder, const struct listing *listing, string_list *models)
{
    for (int with_projectors = 0; with_projectors <= 1 && !models->count; with_projectors++) {
        VEC_EACH (name, &listing->names) {
            struct split_place place;
            bool is_model = ends_with(*name, GGUF_SUFFIX) && is_visible_file(folder, *name) &&
                            !(split_place_of_name(*name, &place) && place.position) &&
                            (with_projectors || !strcasestr(*name, "mmproj"));
            if (is_model && !VEC_PUSH(models, *name))
                return false;
        }
    }
    return true;
}

static bool find_models(const char *folder, struct listing *listing, string_list *models)
{
    AUTO_MAP struct map claimed = {0};
    if (!io_list(folder, listing))
        return false;
    VEC_EACH (name, &listing->names)
        if (is_index(*name) && is_visible_file(folder, *name) && !VEC_PUSH(models, *name))
            return false;
    size_t indexes = models->count, unread = indexes;
    VEC_EACH (name, &listing->names) {
        if (!ends_with(*name, SAFETENSORS_SUFFIX) || (indexes && looks_indexed(*name)) ||
            !is_visible_file(folder, *name))
            continue;
        /* On network storage, each reading of an index is a round trip. */
        while (unread)
            if (!claim_shards(folder, models->items[--unread], &claimed, &listing->arena))
                return false;
        if (map_get(&claimed, *name) == NOT_FOUND && !VEC_PUSH(models, *name))
            return false;
    }
    return find_checkpoints(folder, listing, models);
}

static void add_candidate(struct buf *list, size_t *count, const char *folder, const char *name)
{
    if (++*count <= CANDIDATES_SHOWN)
        buf_printf(list, "%s%s%s%s", *count > 1 ? ", " : "", folder, *folder ? "/" : "", name);
    else if (*count == CANDIDATES_SHOWN + 1)
        buf_str(list, ", ...");
}

/* Names the models in `folder` and, as in a diffusers pipeline, one level down. */
static bool fail_with_candidates(const char *folder, const struct listing *listing,
                                 const string_list *models)
{
    AUTO_BUF struct buf list = {0};
    size_t count = 0;
    VEC_EACH (name, models)
        add_candidate(&list, &count, "", *name);
    VEC_EACH (name, &listing->names) {
        char path[PATH_MAX];
        CLEANUP(listing_free) struct listing inner = {0};
        AUTO_VEC string_list found = {0};
        if (**name != '.' && path_join(path, folder, *name) && is_reachable_folder(path) &&
            find_models(path, &inner, &found) && find_gguf(path, &inner, &found))
            VEC_EACH (model, &found)
                add_candidate(&list, &count, *name, *model);
    }
    if (!count)
        return FAIL(EINVAL, "%s holds no model: %s", folder, sniff_folder(listing));
    if (!buf_ok(&list))
        return false;
    error_set(EINVAL, "%s does not hold exactly one model; name one of these: %s", folder,
              list.data);
    struct weights_name parsed;
    VEC_EACH (name, models)
        if (weights_name_parse(&parsed, *name) && *parsed.variant)
            return FAIL_HINT("or choose with an option such as -o variant=%s", parsed.variant);
    return false;
}

static bool are_shards_without_index(const string_list *models)
{
    VEC_EACH (name, models)
        if (is_index_of_any_format(*name) || !is_numbered_shard(*name))
            return false;
    return true;
}

/* A download that stopped early must not pass for a small model. */
static bool locate_missing_index(PATH_OUT(model), const char *given, const char *folder,
                                 const string_list *shards, bool repairing)
{
    CLEANUP(listing_free) struct listing set = {0};
    char name[PATH_MAX];
    assert(shards->items);
    if (!shard_set_index_name(name, shards->items[0]) || !path_join(model, folder, name))
        return false;
    if (!shard_set_find(model, &set))
        return false;
    bool complete = set.names.count == shards->count;
    if (complete && repairing)
        return true;
    return FAIL(EINVAL,
                "%s holds shards such as %s, but their index is missing%s; download the *%s file "
                "too, or %s",
                given, shards->items[0], complete ? "" : ", and they are not one complete set",
                ends_with(shards->items[0], SAFETENSORS_SUFFIX) ? SAFETENSORS_SUFFIX INDEX_SUFFIX
                                                                : INDEX_SUFFIX,
                complete ? "add -o repair to rebuild it" : "name one shard to open it alone");
}

struct search {
    const char *variant;
    bool repairing;
    bool is_component; /* so it is no pipeline, and may be without weights */
    bool is_for_diffusers;
};

/* diffusers looks only for its own stem, so the others come last for a model of its own. */
static unsigned rank_for(struct search search, const struct weights_name *name)
{
    bool is_foreign = search.is_for_diffusers && !starts_with(name->stem, "diffusion_");
    return weights_name_rank(name) + (is_foreign ? UINT8_MAX : 0);
}

/* Among the names that loaders know, the one that they try first. */
struct favourite {
    const char *name;
    struct weights_name parsed;
    bool is_contested; /* another variant would do too */
};

/* With a NULL variant, any will do. */
static void consider(struct favourite *best, const char *name, struct search search)
{
    struct weights_name parsed;
    if (!weights_name_parse(&parsed, name) || !parsed.is_usual)
        return;
    if (search.variant && !str_eq(parsed.variant, search.variant))
        return;
    best->is_contested |= best->name && !str_eq(parsed.variant, best->parsed.variant);
    if (!best->name || rank_for(search, &parsed) < rank_for(search, &best->parsed))
        *best = (struct favourite){name, parsed, best->is_contested};
}

static struct favourite find_favourite(const char *folder, const struct listing *listing,
                                       const string_list *models, struct search search)
{
    struct favourite best = {0};
    VEC_EACH (name, models)
        consider(&best, *name, search);
    /* These are not among the models where there is any safetensors file. */
    VEC_EACH (name, &listing->names)
        if (!strstr(*name, SAFETENSORS_SUFFIX) && is_visible_file(folder, *name))
            consider(&best, *name, search);
    return best;
}

/* NULL if loaders know none of the names, or if the choice would be a guess. */
static const char *choose_as_a_loader(const char *folder, const struct listing *listing,
                                      const string_list *models, struct search search)
{
    struct favourite best = {0};
    if (search.variant)
        best = find_favourite(folder, listing, models, search);
    if (best.name)
        return best.name;
    search.variant = "";
    best = find_favourite(folder, listing, models, search);
    if (best.name && !best.parsed.is_checkpoint)
        return best.name;
    /* Shards without their index are more likely the model than any second choice is. */
    VEC_EACH (name, models)
        if (is_numbered_shard(*name))
            return NULL;
    search.variant = NULL;
    if (!best.name)
        best = find_favourite(folder, listing, models, search);
    return best.is_contested ? NULL : best.name;
}

static bool is_named_as_variant(const char *name, const char *variant)
{
    struct weights_name parsed;
    return weights_name_parse(&parsed, name) && str_eq(parsed.variant, variant);
}

static bool choose_pipeline(const char *index, const char *given, const struct listing *listing,
                            const string_list *models)
{
    CLEANUP(listing_free) struct listing components = {0};
    if (!pipeline_list(index, &components))
        return false;
    if (components.names.count)
        return true;
    fail_with_candidates(given, listing, models);
    return FAIL_IN(PIPELINE_INDEX " lists no component, so it may be damaged");
}

/* A config that cannot be read keeps every loader from loading, whichever file it would take. */
static bool read_hint(struct weights_hint *hint, const char *folder)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    *hint = (struct weights_hint){0};
    if (!is_visible_file(folder, CONFIG_FILE) || !path_join(path, folder, CONFIG_FILE))
        return true;
    /* Callers locate a model to advise on an earlier failure, which must stay the last. */
    struct error earlier = *last_error();
    bool ok = io_slurp(path, CONFIG_LIMIT, &text) ? buf_ok(&text) && weights_hint_parse(hint, &text)
                                                  : last_error()->code != ENOMEM;
    if (ok)
        *last_error() = earlier;
    return ok;
}

static bool locate_named(PATH_OUT(model), const char *folder, const char *name, bool repairing)
{
    const char *flaw = NULL;
    if (strchr(name, '/'))
        flaw = "is not in that folder itself";
    else if (!weights_hint_can_name(name))
        flaw = "transformers refuses to load";
    else if (!path_join(model, folder, name))
        return false;
    else if (!(repairing && is_index(name)) &&
             !(is_visible_file(folder, name) && path_exists(model)))
        flaw = "is missing";
    return !flaw || FAIL(EINVAL,
                         "\"" WEIGHTS_KEY "\" in %s/" CONFIG_FILE " names \"%.300s\", which %s; "
                         "mend that, or name the file of the weights that you mean",
                         folder, name, flaw);
}

static bool choose_model(PATH_OUT(model), const char *given, const char *folder,
                         string_list *models, struct search search)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!find_models(folder, &listing, models) || !path_join(model, folder, PIPELINE_INDEX))
        return false;
    if (!search.is_component && path_exists(model))
        return choose_pipeline(model, given, &listing, models);
    *model = '\0';
    if (search.is_component && !models->count)
        return true;
    if (!models->count) {
        if (!find_gguf(folder, &listing, models))
            return false;
        if (models->count)
            return models->count == 1 ? path_join(model, folder, models->items[0])
                                      : fail_with_candidates(given, &listing, models);
    }
    struct weights_hint hint;
    if (!read_hint(&hint, folder))
        return false;
    search.is_for_diffusers = hint.is_for_diffusers;
    const char *chosen = choose_as_a_loader(folder, &listing, models, search);
    bool is_variant = chosen && search.variant && is_named_as_variant(chosen, search.variant);
    if (*hint.name && !is_variant)
        return locate_named(model, folder, hint.name, search.repairing);
    if (chosen)
        return path_join(model, folder, chosen);
    if (models->count && are_shards_without_index(models))
        return locate_missing_index(model, given, folder, models, search.repairing);
    if (models->count != 1)
        return fail_with_candidates(given, &listing, models);
    return path_join(model, folder, models->items[0]);
}

/* Any file of a split set stands for the set, since none is a model by itself. */
static bool locate_file(PATH_OUT(model), const char *given)
{
    char first[PATH_MAX];
    struct split_place place;
    if (!path_in_real_folder(model, given))
        return false;
    if (!split_place_of_name(model, &place) || !place.position)
        return true;
    place.position = 0;
    return split_name(first, model, place) && (!path_exists(first) || path_copy(model, first));
}

static bool locate(PATH_OUT(model), const char *given, struct search search)
{
    char folder[PATH_MAX];
    if (!hub_resolve(folder, given) || !check_no_stranded_links(folder) ||
        !path_real(folder, folder))
        return false;
    if (!path_is_folder(folder))
        return locate_file(model, given);
    AUTO_VEC string_list models = {0};
    if (choose_model(model, given, folder, &models, search))
        return true;
    return !models.count && is_hub_name(given) && hub_advise_download(given);
}

bool locate_model(PATH_OUT(model), const char *given)
{
    return locate_variant(model, given, NULL);
}

bool locate_variant(PATH_OUT(model), const char *given, const char *variant)
{
    return locate(model, given, (struct search){variant});
}

bool locate_model_to_repair(PATH_OUT(model), const char *given, const char *variant)
{
    return locate(model, given, (struct search){variant, .repairing = true});
}

bool locate_component(PATH_OUT(model), const char *folder, const char *variant)
{
    AUTO_VEC string_list models = {0};
    return choose_model(model, folder, folder, &models,
                        (struct search){variant, .is_component = true}) ||
           FAIL_HINT("that folder can also be opened by itself");
}

bool model_is_of_variant(const char *model, const char *variant)
{
    char folder[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing components = {0};
    if (!names_a_pipeline(model))
        return is_named_as_variant(path_name(model), variant);
    if (!pipeline_list(model, &components))
        return false;
    VEC_EACH (name, &components.names)
        if (path_sibling(folder, model, *name) && locate_component(path, folder, variant) &&
            model_is_of_variant(path, variant))
            return true;
    return false;
}

bool list_other_models(const char *model, struct listing *others, bool *was_passed_over)
{
    char folder[PATH_MAX];
    AUTO_VEC string_list models = {0};
    path_folder(folder, model);
    bool listed = find_models(folder, others, &models);
    const char *by_name =
        listed ? choose_as_a_loader(folder, others, &models, (struct search){0}) : NULL;
    bool is_overruled = by_name && !str_eq(by_name, path_name(model));
    others->names.count = 0;
    if (is_overruled)
        others->names.items[others->names.count++] = by_name;
    VEC_EACH (name, &models)
        if (!str_eq(*name, path_name(model)) && *name != by_name)
            others->names.items[others->names.count++] = *name;
    bool is_only_one = models.count == 1 && others->names.count == 1;
    *was_passed_over = (is_overruled || is_only_one) && !names_a_pipeline(model);
    return listed;
}

static bool is_hash(const char *name)
{
    size_t length = strlen(name);
    return strspn(name, "0123456789abcdef") == length && (length == 40 || length == 64);
}

/* Without symlinks, the cache keeps its files in models--ORG--NAME/snapshots/REVISION. */
static bool is_in_snapshot(const char *real)
{
    static const char marker[] = "/snapshots/";
    for (const char *at = strstr(real, marker); at; at = strstr(at + 1, marker)) {
        const char *repository = at, *revision = at + strlen(marker);
        while (repository > real && repository[-1] != '/')
            repository--;
        if (strchr(revision, '/') && hub_names_a_repository(repository))
            return true;
    }
    return false;
}

bool is_in_hub_cache(const char *path)
{
    char real[PATH_MAX], blobs[PATH_MAX], repository[PATH_MAX];
    if (path_in_real_folder(real, path) && is_in_snapshot(real))
        return true;
    /* A new file may come with new folders. */
    path_folder(real, path);
    if (!path_exists(real) && strlen(real) < strlen(path))
        return is_in_hub_cache(real);
    if (!path_real(real, path))
        return false;
    if (is_in_snapshot(real))
        return true;
    path_folder(blobs, real);
    path_folder(repository, blobs);
    bool named_by_hash = is_hash(path_name(real));
    if (str_eq(path_name(blobs), "blobs"))
        return named_by_hash || strstr(path_name(repository), "s--");
    return named_by_hash && str_eq(path_name(repository), "blobs");
}
