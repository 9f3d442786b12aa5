#include "commit/output.h"

#include "base/pool.h"
#include "base/report.h"
#include "commit/fill.h"
#include "commit/output_companions.h"
#include "expr/leaves.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/tamper.h"

/* A smaller file is written before a thread would pay off. */
#define WORTH_A_THREAD (4 * MIB)
/* More writers than this only make a disk seek. */
enum { SIDE_BY_SIDE_MAX = 16 };

/* The last line of defence against a fault in the layout: the strict reader must agree with it. */
static bool parse_back(const struct source *source, const struct laid_file *file, const char *path)
{
    AUTO_SOURCE struct source *written =
        source_open_with(path, (struct source_options){.alone = true});
    if (!written)
        return FAIL_IN("cannot read back the new %s", file->name);
    size_t prefix = strlen(component_at(source, file->component).prefix);
    bool agrees = written->model.tensors.count == file->count &&
                  !written->fault_counts[FAULT_REPAIRABLE] &&
                  !written->fault_counts[FAULT_DATA_MISSING];
    for (const struct placed *at = file->tensors; agrees && at < file->tensors + file->count;
         at++) {
        const struct tensor *found = source_find(written, at->tensor->name + prefix);
        agrees = found && found->offset == file->data_start + at->offset &&
                 found->size == at->tensor->size && spec_equal(&found->spec, at->tensor->spec);
    }
    return agrees || FAIL(EIO, "the new %s does not read back as it was written", file->name);
}

/* `pack` has no source but the files that it borrows, and their folders. */
static bool narrow_by_borrowed(const struct plan *plan, struct access *access)
{
    char folder[PATH_MAX], previous[PATH_MAX] = "";
    VEC_EACH (tensor, &plan->tensors) {
        const char *path = tensor->bytes ? expr_as_file(tensor->bytes) : NULL;
        if (!path)
            continue;
        if (!access_narrow_by_path(access, path))
            return false;
        path_folder(folder, path);
        if (str_eq(folder, previous))
            continue;
        if (!access_narrow_by_path(access, folder) || !path_copy(previous, folder))
            return false;
    }
    return true;
}

static bool find_access(struct writing *writing)
{
    const struct layout *layout = writing->layout;
    if (!source_access(layout->plan->source, &writing->access))
        return false;
    writing->access.mode &= ~layout->umask;
    return narrow_by_borrowed(layout->plan, &writing->access);
}

/* A file of weights or an index that is to be written. */
struct new_file {
    const struct laid_file *file;
    const struct laid_index *index;
    size_t position; /* in the swap, if it is a file of one */
};
typedef VEC(struct new_file) new_file_list;

/* They go into the folder if there is one, and else they are the swap's. */
struct new_files {
    const struct writing *writing;
    const struct swap *swap;
    const char *folder;
    const struct new_file *items;
    size_t count;
    struct begun_file {
        struct file file;
        char path[PATH_MAX];
    } * open; /* a file has the place of its number, modulo SIDE_BY_SIDE_MAX */
};

static bool begin_file(void *context, uint64_t number)
{
    const struct new_files *files = context;
    const struct new_file *new = &files->items[number];
    struct begun_file *out = &files->open[number % SIDE_BY_SIDE_MAX];
    const char *name = new->file ? new->file->name : new->index->name;
    bool has_path = files->folder ? path_join(out->path, files->folder, name)
                                  : swap_temporary(files->swap, new->position, out->path);
    if (!has_path || !access_create_file(files->writing->access, &out->file, out->path))
        return false;
    if (new->file)
        return fill_file(files->writing->layout, new->file, out->file);
    return file_write(out->file, new->index->text.data, new->index->text.length, 0);
}

/* This is no task of the pool, since sealing may have notices for the user. */
static bool finish_file(const struct new_files *files, size_t number)
{
    const struct new_file *new = &files->items[number];
    struct begun_file *out = &files->open[number % SIDE_BY_SIDE_MAX];
    if (!(files->folder ? file_sync(out->file) : swap_seal(files->swap, new->position, out->file)))
        return false;
    file_close(&out->file);
    return !new->file || parse_back(files->writing->layout->plan->source, new->file, out->path);
}

static uint64_t count_side_by_side(const struct new_files *files)
{
    uint64_t large = 0;
    for (size_t i = 0; i < files->count; i++)
        large += files->items[i].file && files->items[i].file->size >= WORTH_A_THREAD;
    /* A thread that is done early can start on a further file. */
    uint64_t most = pool_threads() > 1 ? min_u64(pool_window(), SIDE_BY_SIDE_MAX) : 1;
    return max_u64(min_u64(large, most), 1);
}

/* One file takes only one writer at a time, so several are written side by side. */
static bool write_files(struct new_files files)
{
    AUTO_FREE struct begun_file *open = mem_alloc(SIDE_BY_SIDE_MAX * sizeof *open);
    if (!open)
        return false;
    for (size_t i = 0; i < SIDE_BY_SIDE_MAX; i++)
        open[i].file = NO_FILE;
    files.open = open;
    struct job job = {begin_file, &files, files.count, count_side_by_side(&files)};
    bool ok = true;
    job_begin(&job, 0);
    for (size_t i = 0; ok && i < files.count; i++) {
        job_move(&job, i);
        ok = job_await(&job, i + 1) && finish_file(&files, i);
    }
    job_end(&job);
    for (size_t i = 0; i < SIDE_BY_SIDE_MAX; i++)
        file_close(&open[i].file);
    return ok;
}

static bool list_shard(const struct layout *layout, const struct laid_file *file, struct swap *swap,
                       new_file_list *list)
{
    char path[PATH_MAX];
    if (!path_sibling(path, swap->anchor, file->name))
        return false;
    if (!file->shard && path_exists(path))
        return FAIL(EEXIST, "%s is in the way; move it away", path);
    struct swap_file listed = {file->name, !layout_keeps(file), layout_is_split(layout), true};
    if (!listed.drop && !VEC_PUSH(list, (struct new_file){file, NULL, swap->files.count}))
        return false;
    return VEC_PUSH(&swap->files, listed);
}

/* Its index comes last, also unchanged if it may have to switch the shards. */
static bool list_component(const struct layout *layout, size_t component, struct swap *swap,
                           new_file_list *list)
{
    size_t first = swap->files.count;
    VEC_EACH (file, &layout->files)
        if (file->component == component && layout_replaces(file) &&
            !list_shard(layout, file, swap, list))
            return false;
    size_t count = swap->files.count - first;
    bool switches_shards = count > 1 || (count && swap->files.items[first].drop);
    VEC_EACH (index, &layout->indexes) {
        if (index->component != component || !(index->changed || switches_shards))
            continue;
        if (!VEC_PUSH(list, (struct new_file){NULL, index, swap->files.count}) ||
            !VEC_PUSH(&swap->files, (struct swap_file){index->name}))
            return false;
    }
    /* A swap has one pivot, which is now this component's. */
    for (size_t i = 0; swap->files.count > first && i < first; i++)
        swap->files.items[i].follows = true;
    return true;
}

static bool write_interim_index(const struct writing *writing, const struct swap *swap,
                                const struct laid_index *index)
{
    const struct layout *layout = writing->layout;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const char **names = arena_alloc(&arena, layout->files.count * sizeof *names);
    char interim[PATH_MAX];
    for (size_t i = 0; names && i < layout->files.count; i++) {
        const struct laid_file *file = &layout->files.items[i];
        if (!swap_interim_name(swap, file->name, interim))
            return false;
        names[i] = file->changed ? arena_strdup(&arena, interim) : file->name;
        if (!names[i])
            return false;
    }
    if (!names || !layout_write_index(layout, index, names, &text))
        return false;
    struct new_file new = {NULL, &(struct laid_index){.text = text}, SWAP_INTERIM_INDEX};
    return write_files((struct new_files){writing, swap, NULL, &new, 1});
}

static bool write_replacements(const struct writing *writing, const struct swap *swap,
                               const new_file_list *list)
{
    uint64_t bytes = 0;
    VEC_EACH (new, list)
        bytes += new->file ? new->file->size : 0;
    progress_begin("writing", bytes);
    if (!write_files((struct new_files){writing, swap, NULL, list->items, list->count}))
        return false;
    const struct new_file *last = list->count ? &list->items[list->count - 1] : NULL;
    bool is_pivot = last && last->position == swap->files.count - 1;
    return !is_pivot || !swap_needs_interim(swap) ||
           write_interim_index(writing, swap, last->index);
}

static bool check_outside_cache(const struct swap *swap)
{
    char path[PATH_MAX];
    VEC_EACH (file, &swap->files) {
        if (!path_sibling(path, swap->anchor, file->name))
            return false;
        if (is_in_hub_cache(path))
            return FAIL(EROFS,
                        "%s is in the Hugging Face cache, which stfs never rewrites; save with "
                        "`stfs commit -o output=PATH`",
                        path);
    }
    return true;
}

bool output_over_source(const struct layout *layout, struct swap *swap,
                        struct companions *companions)
{
    AUTO_VEC new_file_list list = {0};
    if (companions && !companions_list_changes(layout->plan, swap))
        return false;
    for (size_t i = 0; i < component_count(layout->plan->source); i++)
        if (!list_component(layout, i, swap, &list))
            return false;
    if (!swap->files.count)
        return true;
    struct writing writing = {layout, companions};
    if (!check_outside_cache(swap) || !find_access(&writing) || !swap_begin(swap))
        return false;
    /* Removing the links that an earlier attempt left has moved the originals' ctimes. */
    if (!source_mark_unchanged(layout->plan->source))
        return false;
    if (companions && !companions_write_changes(&writing, swap))
        return false;
    return write_replacements(&writing, swap, &list);
}

static bool write_folder(const struct writing *writing, const struct swap *swap,
                         const carried_list *carried)
{
    const struct layout *layout = writing->layout;
    char hidden[PATH_MAX], path[PATH_MAX];
    if (!swap_temporary(swap, 0, hidden) || !access_make_folder(writing->access, hidden))
        return false;
    CLEANUP(new_folder_free) struct new_folder folder = {writing, hidden};
    /* These come first: they are read by their names, while the weights are held open. */
    if (!companions_write_all(&folder, carried))
        return false;
    AUTO_VEC new_file_list list = {0};
    VEC_EACH (file, &layout->files) {
        if (!layout_keeps(file))
            continue;
        if (!new_folder_place(&folder, file->name, path) ||
            !VEC_PUSH(&list, (struct new_file){file}))
            return false;
    }
    VEC_EACH (index, &layout->indexes)
        if (!new_folder_place(&folder, index->name, path) ||
            !VEC_PUSH(&list, (struct new_file){NULL, index}))
            return false;
    return write_files((struct new_files){writing, swap, hidden, list.items, list.count}) &&
           new_folder_sync(&folder);
}

bool output_create(struct review *review, struct swap *swap)
{
    struct writing writing = {&review->layout, &review->companions};
    uint64_t bytes = 0;
    if (!find_access(&writing))
        return false;
    VEC_EACH (file, &review->layout.files)
        bytes += file->size;
    progress_begin("writing", bytes);
    swap->creates = true;
    if (!VEC_PUSH(&swap->files, (struct swap_file){path_name(swap->anchor)}) || !swap_begin(swap))
        return false;
    if (review_form(swap->anchor) != FORM_ONE_FILE)
        return write_folder(&writing, swap, &review->carried);
    struct new_file only = {review->layout.files.items};
    return write_files((struct new_files){&writing, swap, NULL, &only, 1});
}
