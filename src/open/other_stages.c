#include "open/other_stages.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "base/switched_file.h"
#include "format/locate/pipeline.h"
#include "format/locate/shard_set.h"
#include "journal/head.h"
#include "open/stage_note.h"
#include "stage/stage_list.h"

enum { STAGES_TOLD = 5 };

struct search {
    struct stage_query query;
    struct other_stages *stages;
    VEC(struct noted_file) files; /* those that count, each by its real path */
    struct map by_path, by_key, by_looks;
    struct listing candidates;
    struct map listed_folders;
    struct arena arena;
};

static void search_free(struct search *search)
{
    free(search->files.items);
    map_free(&search->by_path);
    map_free(&search->by_key);
    map_free(&search->by_looks);
    listing_free(&search->candidates);
    map_free(&search->listed_folders);
    arena_free(&search->arena);
}

/* All that a file keeps when its folder is moved. */
static bool describe_looks(PATH_OUT(looks), const struct noted_file *file)
{
    return path_format(looks, "%" PRIu64 " %" PRId64 " %s", file->size, file->mtime,
                       path_name(file->path));
}

static bool add_file(struct search *search, const struct shard *shard)
{
    char home[PATH_MAX], text[PATH_MAX];
    if (shard->file.fd < 0 || !path_home(home, shard->file.path))
        return true;
    struct noted_file file = {arena_strdup(&search->arena, home),
                              .size = (uint64_t)shard->status.st_size,
                              .mtime = time_from_spec(shard->status.st_mtim)};
    if (!file.path || !describe_looks(text, &file))
        return false;
    const char *key = stage_list_key(file.size, file.mtime, &search->arena);
    const char *looks = arena_strdup(&search->arena, text);
    size_t position = search->files.count;
    return key && looks && VEC_PUSH(&search->files, file) &&
           map_add(&search->by_path, file.path, position, NULL) &&
           map_add(&search->by_key, key, position, NULL) &&
           map_add(&search->by_looks, looks, position, NULL);
}

static bool add_candidate(struct search *search, const char *folder)
{
    const char *copy = arena_strdup(&search->candidates.arena, folder);
    return copy && VEC_PUSH(&search->candidates.names, copy);
}

static bool add_stage_beside(struct search *search, const char *model)
{
    char home[PATH_MAX];
    struct stage stage;
    if (!path_home(home, model) || !stage_locate(&stage, home, NULL) || !path_exists(stage.folder))
        return true;
    return add_candidate(search, stage.folder);
}

/* The model may be a part of a larger one, whose name follows from its own. */
static bool add_stages_of_wholes(struct search *search, const char *model)
{
    char path[PATH_MAX];
    if (is_numbered_shard(path_name(model)) && shard_set_index_name(path, path_name(model)) &&
        path_sibling(path, model, path) && !add_stage_beside(search, path))
        return false;
    return !path_sibling(path, model, "../" PIPELINE_INDEX) || add_stage_beside(search, path);
}

static bool add_stages_by_name(struct search *search)
{
    const struct source *source = search->query.source;
    VEC_EACH (component, &source->components)
        if (!add_stage_beside(search, component->source->path))
            return false;
    VEC_EACH (file, &search->files)
        if (!add_stage_beside(search, file->path))
            return false;
    return add_stage_beside(search, source->path) && add_stages_of_wholes(search, source->path);
}

static bool add_stages_in(struct search *search, const char *folder)
{
    char path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (map_get(&search->listed_folders, folder) != NOT_FOUND)
        return true;
    const char *copy = arena_strdup(&search->arena, folder);
    if (!copy || !map_add(&search->listed_folders, copy, 0, NULL))
        return false;
    if (!io_list(folder, &listing))
        return last_error()->code != ENOMEM;
    VEC_EACH (name, &listing.names)
        if (ends_with(*name, STAGE_ENDING) && path_join(path, folder, *name) &&
            !add_candidate(search, path))
            return false;
    return true;
}

static bool add_stages_around(struct search *search)
{
    const char *parent = search->query.own.stage_parent;
    VEC_EACH (file, &search->files) {
        char folder[PATH_MAX], above[PATH_MAX];
        path_folder(folder, file->path);
        path_folder(above, folder);
        if (!add_stages_in(search, folder) || !add_stages_in(search, above))
            return false;
    }
    return !parent || add_stages_in(search, parent);
}

static bool add_found(struct search *search, enum stage_relation relation, const char *model,
                      struct stage_address address)
{
    struct arena *arena = &search->stages->arena;
    AUTO_BUF struct buf target = {0};
    if (!buf_stage_arguments(&target, address))
        return false;
    struct other_stage stage = {relation, arena_strdup(arena, address.folder),
                                arena_strdup(arena, model), arena_strdup(arena, target.data)};
    return stage.folder && stage.model && stage.target && VEC_PUSH(&search->stages->found, stage);
}

static bool is_one_of_ours(const struct search *search, const struct noted_file *noted)
{
    uint32_t position = map_get(&search->by_path, noted->path);
    if (position != NOT_FOUND) {
        const struct noted_file *file = &search->files.items[position];
        return file->size == noted->size && file->mtime == noted->mtime;
    }
    char looks[PATH_MAX];
    position = describe_looks(looks, noted) ? map_get(&search->by_looks, looks) : NOT_FOUND;
    return position != NOT_FOUND &&
           noted_file_has_moved_to(noted, search->files.items[position].path);
}

static bool is_sequel(const struct search *search, const struct stage_note *note)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    return note->on_output && path_home(ours, search->query.source->path) &&
           path_home(theirs, note->model.path) && str_eq(ours, theirs);
}

static bool examine_noted(struct search *search, const char *folder, const struct stage_note *note)
{
    struct stage_address address = stage_note_address(note, folder);
    VEC_EACH (file, &note->files) {
        if (!is_one_of_ours(search, file))
            continue;
        enum stage_relation relation = STAGE_OF_MODEL;
        const char *model = note->source;
        if (file->is_merged_in)
            relation = STAGE_OF_MERGE;
        else if (note->output && !note->on_output)
            relation = STAGE_OF_OUTPUT;
        if (!file->is_merged_in && !path_exists(model))
            model = search->query.source->path;
        if (!path_exists(address.model))
            address.model = model;
        if (note->on_output && str_eq(address.model, model))
            address = (struct stage_address){folder, model, .output = note->output};
        return add_found(search, relation, model, address);
    }
    return !search->query.wants_sequels || !is_sequel(search, note) ||
           add_found(search, STAGE_OF_SEQUEL, note->source, address);
}

/* The model that a stage without a note is named after. It need not exist. */
static bool find_model_beside(PATH_OUT(model), const struct stage *stage)
{
    const char *name = path_name(stage->folder);
    char origin[PATH_MAX];
    struct journal_head head;
    if (*name != '.' || strlen(name) <= strlen("." STAGE_ENDING) ||
        !path_format(model, "%.*s", (int)(strlen(name) - strlen("." STAGE_ENDING)), name + 1) ||
        !path_sibling(model, stage->folder, model))
        return false;
    if (path_is_folder(model))
        return head_peek(stage, &head) && head.on_output && path_join(model, model, head.model);
    if (stage_read_origin(stage, origin) && *origin && path_sibling(origin, model, origin) &&
        path_exists(origin))
        return path_in_real_folder(model, origin);
    return true;
}

static bool has_file(const struct search *search, const char *path)
{
    char home[PATH_MAX];
    return path_home(home, path) && map_get(&search->by_path, home) != NOT_FOUND;
}

static bool stands_on_ours(const struct search *search, const struct stage *stage,
                           const char *model)
{
    if (!ends_with(model, ".json") && !has_file(search, model))
        return false;
    AUTO_SOURCE struct source *theirs = source_open(model);
    if (!theirs)
        return false;
    /* Another user's edits cannot be read, so they are taken to be good. */
    bool is_closed = access(stage->folder, X_OK) != 0 && errno == EACCES;
    VEC_EACH (shard, &theirs->shards)
        if (shard->file.fd >= 0 && has_file(search, shard->file.path))
            return is_closed || head_peek_is_for(stage, theirs);
    return false;
}

static bool examine(struct search *search, const char *folder)
{
    const struct source *source = search->query.source;
    AUTO_STAGE_NOTE struct stage_note note = {0};
    struct stage stage;
    char model[PATH_MAX];
    if (!stage_at(&stage, folder) || !path_exists(stage.journal_path))
        return true;
    if (!stage_note_read(&note, &stage))
        return false;
    if (note.model.path)
        return examine_noted(search, folder, &note);
    bool is_beside = find_model_beside(model, &stage);
    if (is_beside && path_exists(model))
        return !stands_on_ours(search, &stage, model) ||
               add_found(search, STAGE_OF_MODEL, model, (struct stage_address){folder, model});
    /* What it is named after may be an output that is still to be written. */
    struct stage_address address = {folder, source->path, .output = is_beside ? model : NULL};
    return !head_peek_is_for(&stage, source) ||
           add_found(search, STAGE_OF_TWIN, source->path, address);
}

/* The user's list has a sequel under the file that names the model, which may be an index. */
static bool add_key_of_sequels(struct search *search)
{
    struct stat status;
    if (!search->query.wants_sequels || stat(search->query.source->path, &status) != 0)
        return true;
    const char *key =
        stage_list_key((uint64_t)status.st_size, time_from_spec(status.st_mtim), &search->arena);
    return key && map_add(&search->by_key, key, 0, NULL);
}

bool other_stages_find(struct other_stages *stages, struct stage_query query)
{
    CLEANUP(search_free) struct search search = {query, stages};
    AUTO_MAP struct map seen = {0};
    *stages = (struct other_stages){0};
    for (size_t i = 0; i < query.source->shards.count; i++)
        if ((!query.shards || query.shards[i]) &&
            !add_file(&search, &query.source->shards.items[i]))
            return false;
    if (!search.files.count)
        return true;
    if (!add_stages_by_name(&search) || !add_key_of_sequels(&search) ||
        !stage_list_find(&search.by_key, &search.candidates))
        return false;
    if (query.looks_around && !add_stages_around(&search))
        return false;
    if (query.own.stage && !map_add(&seen, query.own.stage->folder, 0, NULL))
        return false;
    VEC_EACH (folder, &search.candidates.names) {
        uint32_t earlier;
        if (!map_add(&seen, *folder, 0, &earlier))
            return false;
        if (earlier == NOT_FOUND && !examine(&search, *folder))
            return false;
    }
    return true;
}

void other_stages_free(struct other_stages *stages)
{
    free(stages->found.items);
    arena_free(&stages->arena);
}

static bool is_all_undone(const char *folder)
{
    struct stage stage;
    return stage_at(&stage, folder) && head_peek_is_all_undone(&stage);
}

void other_stages_tell(const struct source *source, const struct setup *own)
{
    AUTO_OTHER_STAGES struct other_stages stages = {0};
    /* Whoever makes several outputs of one model knows that each has its own edits. */
    bool is_one_of_several = own && own->output_state == OUTPUT_PENDING;
    size_t count = 0;
    if (!other_stages_find(&stages, (struct stage_query){source, own ? *own : (struct setup){0}}))
        notice_last_error();
    VEC_EACH (stage, &stages.found) {
        bool is_of_model = stage->relation == STAGE_OF_MODEL;
        bool is_told = is_of_model || (stage->relation == STAGE_OF_OUTPUT && !is_one_of_several);
        if (is_told && !is_all_undone(stage->folder) && count++ < STAGES_TOLD)
            notice("%s has staged edits that are not included here; `stfs status %s` lists them",
                   stage->model, stage->target);
    }
    if (count > STAGES_TOLD)
        notice("and edits are staged in %zu more place%s", count - STAGES_TOLD,
               plural(count - STAGES_TOLD));
}

static bool check_unbound_in(struct setup own, const char *output, const char *parent)
{
    struct stage other;
    if (!stage_locate(&other, output, parent))
        return false;
    if ((own.stage && str_eq(other.folder, own.stage->folder)) || !path_exists(other.journal_path))
        return true;
    return FAIL(EEXIST, "%s holds %s; choose another output", other.folder,
                own.stage ? "other edits that are bound for it"
                          : "edits that are bound for this output");
}

bool output_check_unbound(struct setup own, const char *output)
{
    return check_unbound_in(own, output, NULL) &&
           (!own.stage_parent || check_unbound_in(own, output, own.stage_parent));
}
