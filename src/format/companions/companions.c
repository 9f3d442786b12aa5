#include "format/companions/companions.h"

#include <unistd.h>

#include "arch/config.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/mounts.h"
#include "base/sys.h"
#include "format/companions/names.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/locate/shard_set.h"
#include "format/tamper.h"
#include "quant/config.h"

/* A larger file goes by its time, as weights do. */
#define HASHED_UP_TO (64 * MIB)

static bool add_own(struct companions *companions, const char *path)
{
    if (!map_add(&companions->own, path, 0, NULL))
        return false;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        const char *folder = arena_copy(&companions->arena, path, (size_t)(slash - path));
        if (!folder || !map_add(&companions->own_folders, folder, 0, NULL))
            return false;
    }
    return true;
}

bool companions_init(struct companions *companions, const char *model, bool folder_was_named,
                     const struct source *source)
{
    *companions = (struct companions){
        .folder_was_named = folder_was_named, .source = source, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!path_copy(companions->model, model))
        return false;
    VEC_EACH (shard, &source->shards)
        if (!VEC_PUSH(&companions->own_files, shard->name))
            return false;
    for (size_t i = 0; i < component_count(source); i++) {
        struct component component = component_at(source, i);
        if (!component.source->index)
            continue;
        const char *index = arena_printf(&companions->arena, "%s%s", component.prefix,
                                         path_name(component.source->path));
        if (!index || !VEC_PUSH(&companions->own_files, index))
            return false;
    }
    /* A model that has been saved as one file has left its folder behind. */
    if (!source->path || !str_eq(source->path, model))
        return add_own(companions, path_name(companions->model));
    VEC_EACH (path, &companions->own_files)
        if (!add_own(companions, *path))
            return false;
    return true;
}

void companions_free(struct companions *companions)
{
    free(companions->own_files.items);
    map_free(&companions->own);
    map_free(&companions->own_folders);
    map_free(&companions->verdicts);
    arena_free(&companions->arena);
}

bool companion_path(const struct companions *companions, const char *path, PATH_OUT(real))
{
    return path_sibling(real, companions->model, *path ? path : ".");
}

static bool holds_own(const struct companions *companions, const char *folder)
{
    return map_get(&companions->own_folders, folder) != NOT_FOUND;
}

static bool lies_beside_own(const struct companions *companions, const char *path)
{
    char folder[PATH_MAX];
    path_folder(folder, path);
    return !strchr(path, '/') || holds_own(companions, folder);
}

static bool lies_beside_dense(const struct companions *companions, const char *path)
{
    if (!source_is_pipeline(companions->source))
        return companions->is_dequantised && !strchr(path, '/');
    VEC_EACH (component, &companions->source->components)
        if (component->source->is_dequantised && starts_with(path, component->prefix) &&
            !strchr(path + strlen(component->prefix), '/'))
            return true;
    return false;
}

bool companion_is_dense_config(const struct companions *companions, const char *path)
{
    return quant_config_is_model_file(path_name(path)) && lies_beside_dense(companions, path);
}

bool companion_slurp(const struct companions *companions, const char *path, struct buf *text)
{
    char real[PATH_MAX];
    AUTO_BUF struct buf stored = {0};
    if (!companion_path(companions, path, real))
        return false;
    if (!companion_is_dense_config(companions, path))
        return io_slurp(real, CONFIG_LIMIT, text);
    return io_slurp(real, CONFIG_LIMIT, &stored) &&
           (quant_config_strip(text, &stored) || FAIL_IN("%s", real));
}

bool companion_rewrite(const struct companions *companions, const char *path, struct buf *text)
{
    return !companion_is_dense_config(companions, path) || companion_slurp(companions, path, text);
}

bool companion_read(struct companions *companions, const char *path, struct buf *text)
{
    struct companion found;
    if (!companion_find(companions, path, &found))
        return false;
    return found.fate != FATE_CARRIED || !S_ISREG(found.status.st_mode) ||
           companion_slurp(companions, path, text);
}

/* Beside an adapter or a projector, a usual name is that of another model. */
static bool has_name_of_copy(const struct companions *companions, const char *path)
{
    if (!lies_beside_own(companions, path))
        return names_consolidated_weights(path_name(path));
    bool is_main = names_main_weights(path_name(companions->model)) || strchr(path, '/');
    return is_main && names_main_weights(path_name(path));
}

bool companion_is_reserved(const struct companions *companions, const char *path)
{
    if (map_get(&companions->own, path) != NOT_FOUND || holds_own(companions, path))
        return true;
    return lies_beside_own(companions, path) && has_name_of_copy(companions, path);
}

typedef bool judge(struct companions *companions, const char *path, enum fate *fate);

static bool judge_once(struct companions *companions, judge *decide, const char *path,
                       const struct stat *status, enum fate *fate)
{
    AUTO_BUF struct buf key = {0};
    buf_printf(&key, "%" PRIu64 " %" PRIu64 " %" PRId64 " %s", (uint64_t)status->st_ino,
               (uint64_t)status->st_size, time_from_spec(status->st_mtim), path);
    if (!buf_ok(&key))
        return false;
    pthread_mutex_lock(&companions->lock);
    uint32_t known = map_get(&companions->verdicts, key.data);
    pthread_mutex_unlock(&companions->lock);
    if (known != NOT_FOUND) {
        *fate = (enum fate)known;
        return true;
    }
    if (!decide(companions, path, fate))
        return false;
    pthread_mutex_lock(&companions->lock);
    const char *kept = arena_strdup(&companions->arena, key.data);
    bool ok = kept && map_add(&companions->verdicts, kept, *fate, NULL);
    pthread_mutex_unlock(&companions->lock);
    return ok;
}

static bool shares_most_tensors(const struct source *source, const struct source *other,
                                bool is_part)
{
    size_t shared = 0;
    VEC_EACH (tensor, &other->model.tensors)
        shared += source_find(source, tensor->name) != NULL;
    return 2 * shared > other->model.tensors.count &&
           (is_part || 2 * shared > source->model.tensors.count);
}

static bool is_shard_of(const struct source *source, const struct source *set)
{
    if (source_is_listed(source) || !source->shards.count || !set->index)
        return false;
    VEC_EACH (shard, &set->shards)
        if (str_eq(shard->file.path ? shard->file.path : "", source->path))
            return true;
    return false;
}

/* A shard goes or stays with its index. What cannot be read is no copy of what can. */
static bool judge_weights(struct companions *companions, const char *path, enum fate *fate)
{
    char real[PATH_MAX], index[PATH_MAX];
    bool is_part = is_numbered_shard(path_name(path));
    if (!companion_path(companions, path, real))
        return false;
    if (is_part && shard_set_index_name(index, path_name(path)) &&
        path_sibling(index, real, index) && !mounts_lie_behind(index) && path_exists(index)) {
        is_part = false;
        memcpy(real, index, sizeof real);
    }
    AUTO_SOURCE struct source *other = source_open(real);
    if (!other && (last_error()->code == ENOMEM || last_error()->code == EIO))
        return false;
    bool is_copy = other && shares_most_tensors(companions->source, other, is_part);
    *fate = is_copy ? FATE_COPY : FATE_CARRIED;
    if (other && is_shard_of(companions->source, other))
        *fate = FATE_SET;
    return true;
}

static bool judge_entry(struct companions *companions, const char *path, struct companion *found);

static bool list_folder(const struct companions *companions, const char *folder,
                        struct listing *listing)
{
    char real[PATH_MAX];
    return companion_path(companions, folder, real) && io_list(real, listing);
}

static bool path_below(PATH_OUT(path), const char *folder, const char *name)
{
    return *folder ? path_join(path, folder, name) : path_copy(path, name);
}

/* A folder with a copy of the weights is that copy's, with its config and all. */
static bool judge_folder(struct companions *companions, const char *folder, enum fate *fate)
{
    CLEANUP(listing_free) struct listing listing = {0};
    *fate = FATE_CARRIED;
    if (!list_folder(companions, folder, &listing)) {
        *fate = FATE_UNREACHABLE;
        return last_error()->code == EACCES;
    }
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct companion inner;
        if (!names_readable_weights(*name) && !names_export(*name, false))
            continue;
        if (!path_join(path, folder, *name) || !judge_entry(companions, path, &inner))
            return false;
        if (inner.fate == FATE_ALIAS || (inner.fate == FATE_COPY && *fate != FATE_ALIAS))
            *fate = inner.fate;
    }
    return true;
}

/* Mistral's loaders take this file to mean that their copy of the weights is there. */
static bool judge_params(struct companions *companions, const char *path, enum fate *fate)
{
    CLEANUP(listing_free) struct listing listing = {0};
    *fate = FATE_CARRIED;
    if (!list_folder(companions, "", &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (names_consolidated_weights(*name) && has_name_of_copy(companions, *name) &&
            !names_consolidated_weights(path_name(companions->model)))
            *fate = FATE_COPY;
    return true;
}

/* Whether it is, or lies in, a component's folder that has no weights which stfs reads. */
static bool is_in_other_component(const struct companions *companions, const char *path)
{
    VEC_EACH (name, &companions->source->listed_folders)
        if (path_within(path, *name))
            return !holds_own(companions, *name);
    return false;
}

static bool is_part_of_model(const struct companions *companions, const char *folder)
{
    if (holds_own(companions, folder))
        return true;
    return !strchr(folder, '/') && (is_in_other_component(companions, folder) ||
                                    names_loaders_folder(folder) || names_module(folder));
}

static bool is_in_own_set(const struct companions *companions, const char *path)
{
    char own[PATH_MAX], index[PATH_MAX];
    const char *model = path_name(companions->model);
    if (!is_numbered_shard(model) || !shard_set_index_name(own, model))
        return false;
    if (!is_numbered_shard(path))
        return str_eq(path, own);
    return shard_set_index_name(index, path) && str_eq(index, own);
}

/* A symlink to a folder could lead in a circle, and one into a mount could hang it. */
static bool examine(const struct companions *companions, const char *path, struct companion *found)
{
    char real[PATH_MAX], target[1];
    found->fate = FATE_NONE;
    if (!companion_path(companions, path, real))
        return last_error()->code == ENAMETOOLONG;
    bool is_link = readlink(real, target, sizeof target) > 0;
    if (is_link)
        found->fate = FATE_UNREACHABLE;
    if (mounts_lie_behind(real)) {
        found->fate = is_link ? FATE_IN_MOUNT : FATE_NONE;
        return true;
    }
    if (sys_stat(real, &found->status) != 0) {
        bool is_absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
        return is_absent || errno == ELOOP || errno == EACCES || errno == ENOTCONN ||
               FAIL_ERRNO("cannot examine %s", real);
    }
    mode_t mode = found->status.st_mode;
    bool can_follow =
        S_ISREG(mode) || (S_ISDIR(mode) && (!is_link || is_part_of_model(companions, path)));
    found->fate = can_follow ? FATE_CARRIED : FATE_UNREACHABLE;
    return true;
}

static enum fate fate_by_name(const struct companions *companions, const char *path, bool is_folder)
{
    const char *name = path_name(path);
    if (map_get(&companions->own, path) != NOT_FOUND)
        return FATE_OWN;
    if (starts_with(name, ".stfs-") || (is_folder && names_stfs_folder(name)))
        return FATE_NONE;
    if (quant_config_is_side_file(name) && lies_beside_dense(companions, path))
        return FATE_NONE;
    if (*name == '.')
        return FATE_DOTFILE;
    if (names_backup(name))
        return FATE_BACKUP;
    if (names_trainer_state(name, is_folder))
        return FATE_TRAINER_STATE;
    if ((names_module(path) && strchr(path, '/')) || is_in_other_component(companions, path))
        return FATE_CARRIED;
    if (is_in_own_set(companions, path))
        return FATE_SET;
    /* Weights beside a GGUF are what it was made from, but for its projector for images. */
    if (source_is_gguf(companions->source) && !is_folder && names_projector(name))
        return FATE_CARRIED;
    if (source_is_gguf(companions->source) && !is_folder && names_readable_weights(name))
        return FATE_COPY;
    bool is_copy =
        names_export(name, is_folder) || (!is_folder && has_name_of_copy(companions, path));
    return is_copy ? FATE_COPY : FATE_CARRIED;
}

/* The whole pipeline in one file names its tensors otherwise, but no LoRA is that large. */
static bool is_pipeline_in_one_file(const struct companions *companions, const char *path,
                                    uint64_t size)
{
    uint64_t total = 0;
    if (!source_is_pipeline(companions->source) || strchr(path, '/'))
        return false;
    VEC_EACH (shard, &companions->source->shards)
        total += (uint64_t)shard->status.st_size;
    return size >= total / 4;
}

/* A hard link is no such name, since a commit parts the two. */
static bool is_same_name(const char *path, const struct stat *status, const char *own,
                         const struct stat *own_status)
{
    char real[PATH_MAX], own_real[PATH_MAX];
    if (status->st_ino != own_status->st_ino || status->st_dev != own_status->st_dev)
        return false;
    return path_real(real, path) && path_real(own_real, own) && str_eq(real, own_real);
}

/* To remove or write such a file would destroy the model. */
static bool is_alias(const struct companions *companions, const char *path,
                     const struct stat *status)
{
    const struct source *source = companions->source;
    char real[PATH_MAX];
    if (!companion_path(companions, path, real))
        return false;
    VEC_EACH (shard, &source->shards)
        if (is_same_name(real, status, shard->file.path, &shard->status))
            return true;
    for (size_t i = 0; i < component_count(source); i++) {
        const struct source *model = component_at(source, i).source;
        if (model->index && is_same_name(real, status, model->path, &model->index_status))
            return true;
    }
    return false;
}

/* Judges an entry as if the folders above it were carried. */
static bool judge_entry(struct companions *companions, const char *path, struct companion *found)
{
    if (!examine(companions, path, found))
        return false;
    if (found->fate != FATE_CARRIED || holds_own(companions, path))
        return true;
    bool is_folder = S_ISDIR(found->status.st_mode);
    found->fate = fate_by_name(companions, path, is_folder);
    bool seems_other = found->fate == FATE_CARRIED || found->fate == FATE_COPY;
    if (seems_other && !is_folder && is_alias(companions, path, &found->status))
        found->fate = FATE_ALIAS;
    if (found->fate != FATE_CARRIED || (names_module(path) && (is_folder || strchr(path, '/'))))
        return true;
    if (is_in_other_component(companions, path))
        return true;
    if (is_folder)
        return judge_once(companions, judge_folder, path, &found->status, &found->fate);
    if (!names_readable_weights(path_name(path)))
        return !str_eq(path, PARAMS_FILE) || judge_params(companions, path, &found->fate);
    found->fate = FATE_COPY;
    return is_pipeline_in_one_file(companions, path, (uint64_t)found->status.st_size) ||
           judge_once(companions, judge_weights, path, &found->status, &found->fate);
}

static bool judge_top(struct companions *companions, const char *path, enum fate *fate)
{
    CLEANUP(listing_free) struct listing listing = {0};
    *fate = FATE_NONE;
    if (!list_folder(companions, path, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (is_index_of_any_format(*name) || str_eq(*name, "config.json") ||
            ends_with(*name, "_config.json") || str_eq(*name, "model_index.json"))
            *fate = FATE_CARRIED;
    return true;
}

static bool find_top(struct companions *companions, struct companion *found)
{
    char real[PATH_MAX];
    found->fate = FATE_NONE;
    if (!*companions->model)
        return true;
    if (!companion_path(companions, "", real))
        return false;
    /* The weights are still open, and can be saved, after their folder has been removed. */
    if (sys_stat(real, &found->status) != 0)
        return errno == ENOENT || FAIL_ERRNO("cannot examine %s", real);
    found->fate = FATE_CARRIED;
    return companions->folder_was_named ||
           judge_once(companions, judge_top, "", &found->status, &found->fate);
}

bool companion_find(struct companions *companions, const char *path, struct companion *found)
{
    char folder[PATH_MAX] = "";
    if (!*path)
        return find_top(companions, found);
    if (strchr(path, '/'))
        path_folder(folder, path);
    if (!companion_find(companions, folder, found))
        return false;
    if (found->fate == FATE_CARRIED)
        return judge_entry(companions, path, found);
    found->fate = FATE_NONE;
    return true;
}

struct walk {
    struct companions *companions;
    companion_visitor *visit;
    void *context;
    bool enters_all;
};

static bool judge_inside(struct companions *companions, const char *path, enum fate of_folder,
                         struct companion *found)
{
    if (of_folder == FATE_CARRIED)
        return judge_entry(companions, path, found);
    if (!examine(companions, path, found))
        return false;
    if (found->fate != FATE_CARRIED)
        return true;
    enum fate own = fate_by_name(companions, path, S_ISDIR(found->status.st_mode));
    found->fate = own == FATE_NONE || own == FATE_DOTFILE ? own : of_folder;
    return true;
}

static bool walk_folder(const struct walk *walk, const char *folder, enum fate fate)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!list_folder(walk->companions, folder, &listing))
        return fate != FATE_CARRIED && last_error()->code == EACCES;
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct companion found = {0};
        if (!path_below(path, folder, *name) ||
            !judge_inside(walk->companions, path, fate, &found) ||
            !walk->visit(walk->context, path, &found))
            return false;
        bool enters =
            walk->enters_all ? fate_can_be_copied(found.fate) : found.fate == FATE_CARRIED;
        if (enters && S_ISDIR(found.status.st_mode) && !walk_folder(walk, path, found.fate))
            return false;
    }
    return true;
}

static bool walk_from(struct walk walk, const char *folder)
{
    struct companion top;
    if (!companion_find(walk.companions, folder, &top))
        return false;
    return top.fate != FATE_CARRIED || walk_folder(&walk, folder, FATE_CARRIED);
}

bool companions_walk(struct companions *companions, const char *folder, companion_visitor *visit,
                     void *context)
{
    return walk_from((struct walk){companions, visit, context}, folder);
}

bool companions_walk_all(struct companions *companions, companion_visitor *visit, void *context)
{
    return walk_from((struct walk){companions, visit, context, .enters_all = true}, "");
}

static uint64_t mix_version(uint64_t stamp, const char *path, const struct stat *status)
{
    int64_t version[] = {status->st_size, time_from_spec(status->st_mtim)};
    return hash_bytes(version, sizeof version, hash_string(path, stamp));
}

static bool is_stamped(const struct companions *companions, const char *path)
{
    return lies_beside_own(companions, path) || is_in_other_component(companions, path);
}

static bool stamp_folder(const struct companions *companions, const char *folder, uint64_t *stamp)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!list_folder(companions, folder, &listing))
        return false;
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct companion found;
        if (!path_below(path, folder, *name))
            return false;
        if (fate_by_name(companions, path, false) != FATE_CARRIED)
            continue;
        if (!examine(companions, path, &found))
            return false;
        if (found.fate != FATE_CARRIED)
            continue;
        if (S_ISREG(found.status.st_mode))
            *stamp = mix_version(*stamp, path, &found.status);
        else if ((holds_own(companions, path) || is_in_other_component(companions, path)) &&
                 !stamp_folder(companions, path, stamp))
            return false;
    }
    return true;
}

bool companions_stamp(struct companions *companions, uint64_t *stamp)
{
    struct companion top;
    *stamp = 0;
    /* A stamp from before the mount's own commit must not pass for one of the new weights. */
    VEC_EACH (shard, &companions->source->shards)
        *stamp = mix_version(*stamp, shard->name, &shard->status);
    if (!find_top(companions, &top))
        return false;
    return top.fate != FATE_CARRIED || stamp_folder(companions, "", stamp);
}

bool companion_check_version(struct companions *companions, const char *path, uint64_t stamp)
{
    uint64_t now;
    if (source_check_current(companions->source))
        return true;
    struct error cause = *last_error();
    if (cause.code != ESTALE || !companions_stamp(companions, &now))
        return false;
    if (now == stamp && is_stamped(companions, path))
        return true;
    return FAIL(ESTALE,
                "%s, so %s may not go with the weights that are open; mount the model again",
                cause.message, path);
}

bool companion_fingerprint(const char *real, struct buf *text)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct stat status;
    if (!file_open_regular(&file, real, &status))
        return false;
    uint64_t size = (uint64_t)status.st_size;
    uint64_t hash = size > HASHED_UP_TO ? (uint64_t)time_from_spec(status.st_mtim) : 0;
    AUTO_FREE char *buffer = mem_alloc(MIB);
    if (!buffer)
        return false;
    for (uint64_t at = 0, part; size <= HASHED_UP_TO && at < size; at += part) {
        part = bytes_within(size, at, MIB);
        if (!file_read(file, buffer, (size_t)part, at))
            return false;
        hash = hash_bytes(buffer, (size_t)part, hash);
    }
    buf_printf(text, "%" PRIu64 "-%016" PRIx64, size, hash);
    return buf_ok(text);
}
