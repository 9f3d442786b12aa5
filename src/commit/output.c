#include "commit/output.h"

#include "base/copy.h"
#include "base/report.h"
#include "commit/output_companions.h"
#include "expr/copy.h"
#include "expr/leaves.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/shard.h"
#include "format/tamper.h"

/* Neighbouring stretches of one shard, gathered so that they are copied or cloned in one go. */
struct run {
    const struct shard *shard;
    uint64_t from, to, size;
};

static bool copy_run(struct run *run, struct file out)
{
    struct run done = *run;
    *run = (struct run){0};
    if (!done.shard || !done.size)
        return true;
    bool copied = copy_range(done.shard->file, done.from, out, done.to, done.size);
    return shard_check_intact(done.shard) && copied;
}

static bool extend_run(struct run *run, struct run next, struct file out)
{
    if (next.shard == run->shard && next.from == run->from + run->size &&
        next.to == run->to + run->size) {
        run->size += next.size;
        return true;
    }
    bool copied = copy_run(run, out);
    *run = next;
    return copied;
}

static bool copy_tensor(const struct plan *plan, const struct planned *tensor, struct run *run,
                        struct file out, uint64_t to)
{
    const struct tensor *from = tensor->unedited;
    if (from && tensor_lies_in_file(from)) {
        const struct shard *shard = &plan->source->shards.items[from->shard];
        return extend_run(run, (struct run){shard, from->offset, to, from->size}, out);
    }
    /* Some storage takes writes only in order. */
    if (!copy_run(run, out))
        return false;
    AUTO_EXPR struct expr *bytes = planned_expr(plan, tensor);
    return bytes && expr_copy(bytes, 0, tensor->size, out, to);
}

static bool fill(const struct layout *layout, const struct laid_file *file, struct file out)
{
    struct run run = {file->shard, 0, 0, file->header.length ? 0 : file->data_start};
    if (!file_presize(out, file->size) ||
        !file_write(out, file->header.data, file->header.length, 0) ||
        !progress_add(file->header.length))
        return false;
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++)
        if (at->tensor->size &&
            !copy_tensor(layout->plan, at->tensor, &run, out, file->data_start + at->offset))
            return false;
    return copy_run(&run, out);
}

/* The last line of defence against a fault in the layout: the strict reader must agree with it. */
static bool parse_back(const struct source *source, const struct laid_file *file, const char *path)
{
    AUTO_SOURCE struct source *written = source_open(path);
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

/* Writes `text`, or else `file`. With a swap, it becomes that swap's file number `position`. */
static bool write_file(const struct writing *writing, const struct laid_file *file,
                       const struct buf *text, const char *path, const struct swap *swap,
                       size_t position)
{
    AUTO_CLOSE struct file out = NO_FILE;
    if (!access_create_file(writing->access, &out, path))
        return false;
    bool filled =
        text ? file_write(out, text->data, text->length, 0) : fill(writing->layout, file, out);
    if (!filled || !(swap ? swap_seal(swap, position, out) : file_sync(out)))
        return false;
    return text || parse_back(writing->layout->plan->source, file, path);
}

static bool write_for_swap(const struct writing *writing, const struct laid_file *file,
                           const struct buf *text, const struct swap *swap, size_t position)
{
    char path[PATH_MAX];
    return swap_temporary(swap, position, path) &&
           write_file(writing, file, text, path, swap, position);
}

/* A file of a swap that is weights or an index. */
struct replacement {
    const struct laid_file *file;
    const struct laid_index *index;
    size_t position;
};
typedef VEC(struct replacement) replacement_list;

static bool list_shard(const struct laid_file *file, struct swap *swap, replacement_list *list)
{
    char path[PATH_MAX];
    if (!path_sibling(path, swap->anchor, file->name))
        return false;
    if (!file->shard && path_exists(path))
        return FAIL(EEXIST, "%s is in the way; move it away", path);
    struct swap_file listed = {file->name, !layout_keeps(file), .is_shard = true};
    if (!listed.drop && !VEC_PUSH(list, (struct replacement){file, NULL, swap->files.count}))
        return false;
    return VEC_PUSH(&swap->files, listed);
}

/* Its index comes last, also unchanged if it may have to switch the shards. */
static bool list_component(const struct layout *layout, size_t component, struct swap *swap,
                           replacement_list *list)
{
    size_t first = swap->files.count;
    VEC_EACH (file, &layout->files)
        if (file->component == component && layout_replaces(file) && !list_shard(file, swap, list))
            return false;
    size_t count = swap->files.count - first;
    bool switches_shards = count > 1 || (count && swap->files.items[first].drop);
    VEC_EACH (index, &layout->indexes) {
        if (index->component != component || !(index->changed || switches_shards))
            continue;
        if (!VEC_PUSH(list, (struct replacement){NULL, index, swap->files.count}) ||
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
    return names && layout_write_index(layout, index, names, &text) &&
           write_for_swap(writing, NULL, &text, swap, SWAP_INTERIM_INDEX);
}

static bool write_replacements(const struct writing *writing, const struct swap *swap,
                               const replacement_list *list)
{
    uint64_t bytes = 0;
    VEC_EACH (new, list)
        bytes += new->file ? new->file->size : 0;
    progress_begin("writing", bytes);
    VEC_EACH (new, list) {
        const struct buf *text = new->index ? &new->index->text : NULL;
        if (!write_for_swap(writing, new->file, text, swap, new->position))
            return false;
        bool is_pivot = new->position == swap->files.count - 1;
        if (is_pivot && swap_needs_interim(swap) && !write_interim_index(writing, swap, new->index))
            return false;
    }
    return true;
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
    AUTO_VEC replacement_list list = {0};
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
    VEC_EACH (file, &layout->files) {
        if (!layout_keeps(file))
            continue;
        if (!new_folder_place(&folder, file->name, path) ||
            !write_file(writing, file, NULL, path, NULL, 0))
            return false;
    }
    VEC_EACH (index, &layout->indexes)
        if (!new_folder_place(&folder, index->name, path) ||
            !write_file(writing, NULL, &index->text, path, NULL, 0))
            return false;
    return new_folder_sync(&folder);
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
    if (review_form(swap->anchor) == FORM_ONE_FILE)
        return write_for_swap(&writing, review->layout.files.items, NULL, swap, 0);
    return write_folder(&writing, swap, &review->carried);
}
