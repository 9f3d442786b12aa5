#include "commit/output.h"

#include "base/copy.h"
#include "base/report.h"
#include "bytes/copy.h"
#include "bytes/leaves.h"
#include "format/folder.h"
#include "format/tamper.h"

struct writer {
    const struct layout *layout;
    struct access access; /* a new file is no more public than the model that it comes from */
};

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
    AUTO_BYTES struct bytes *bytes = planned_bytes(plan, tensor);
    return bytes && bytes_copy(bytes, 0, tensor->size, out, to);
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
static bool parse_back(const struct laid_file *file, const char *path)
{
    AUTO_SOURCE struct source *written = source_open(path);
    if (!written)
        return FAIL_IN("cannot read back the new %s", file->name);
    bool agrees = written->tensors.count == file->count &&
                  !written->fault_counts[FAULT_REPAIRABLE] &&
                  !written->fault_counts[FAULT_DATA_MISSING];
    for (const struct placed *at = file->tensors; agrees && at < file->tensors + file->count;
         at++) {
        const struct tensor *found = source_find(written, at->tensor->name);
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
        const char *path = tensor->bytes ? bytes_as_file(tensor->bytes) : NULL;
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

static bool begin_writing(struct writer *writer, const struct layout *layout)
{
    writer->layout = layout;
    if (!source_access(layout->plan->source, &writer->access))
        return false;
    return narrow_by_borrowed(layout->plan, &writer->access);
}

/* Writes `text`, or else `file`. With a swap, it becomes that swap's file number `position`. */
static bool write_file(const struct writer *writer, const struct laid_file *file,
                       const struct buf *text, const char *path, const struct swap *swap,
                       size_t position)
{
    AUTO_CLOSE struct file out = NO_FILE;
    if (!access_create_file(writer->access, &out, path))
        return false;
    if (!(text ? file_write(out, text->data, text->length, 0) : fill(writer->layout, file, out)))
        return false;
    if (!(swap ? swap_seal(swap, position, out) : file_sync(out)))
        return false;
    return text || parse_back(file, path);
}

static bool write_for_swap(const struct writer *writer, const struct laid_file *file,
                           const struct buf *text, const struct swap *swap, size_t position)
{
    char path[PATH_MAX];
    return swap_temporary(swap, position, path) &&
           write_file(writer, file, text, path, swap, position);
}

static bool is_replaced(const struct layout *layout, const struct laid_file *file)
{
    return file->changed || !layout_keeps(layout, file);
}

static bool list_changes(const struct layout *layout, struct swap *swap, uint64_t *bytes)
{
    char path[PATH_MAX];
    VEC_EACH (file, &layout->files) {
        if (!is_replaced(layout, file))
            continue;
        if (!file->shard &&
            (!path_sibling(path, swap->anchor, file->name) ||
             (path_exists(path) && !FAIL(EEXIST, "%s is in the way; move it away", path))))
            return false;
        struct swap_file listed = {file->name, !layout_keeps(layout, file), .is_shard = true};
        if (!VEC_PUSH(&swap->files, listed))
            return false;
        *bytes += file->size;
    }
    bool through_index = layout->index_changed || swap->files.count > 1 ||
                         (swap->files.count && swap->files.items[0].drop);
    return !through_index || VEC_PUSH(&swap->files, (struct swap_file){layout->index_name, false});
}

static bool write_interim_index(const struct writer *writer, const struct swap *swap)
{
    const struct layout *layout = writer->layout;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const char **names = arena_alloc(&arena, layout->files.count * sizeof *names);
    char interim[PATH_MAX];
    for (size_t i = 0; names && i < layout->files.count; i++) {
        const struct laid_file *file = &layout->files.items[i];
        if (!swap_interim_name(swap, file->name, interim) ||
            !(names[i] = file->changed ? arena_strdup(&arena, interim) : file->name))
            return false;
    }
    return names && layout_write_index(layout, layout->indexes.items, names, &text) &&
           write_for_swap(writer, NULL, &text, swap, SWAP_INTERIM_INDEX);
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

bool output_in_place(const struct layout *layout, struct swap *swap)
{
    uint64_t bytes = 0;
    size_t position = 0;
    if (!list_changes(layout, swap, &bytes))
        return false;
    if (!swap->files.count)
        return true;
    struct writer writer;
    if (!check_outside_cache(swap) || !begin_writing(&writer, layout) || !swap_begin(swap))
        return false;
    /* Removing the links that an earlier attempt left has moved the originals' ctimes. */
    if (!source_mark_unchanged(layout->plan->source))
        return false;
    progress_begin("writing", bytes);
    VEC_EACH (file, &layout->files) {
        if (file->changed && !write_for_swap(&writer, file, NULL, swap, position))
            return false;
        position += is_replaced(layout, file);
    }
    return position == swap->files.count ||
           (write_for_swap(&writer, NULL, &layout->index, swap, position) &&
            (!swap_needs_interim(swap) || write_interim_index(&writer, swap)));
}

static bool begin_creation(const struct layout *layout, struct swap *swap)
{
    uint64_t bytes = 0;
    VEC_EACH (file, &layout->files)
        bytes += file->size;
    progress_begin("writing", bytes);
    swap->creates = true;
    return VEC_PUSH(&swap->files, (struct swap_file){path_name(swap->anchor), false}) &&
           swap_begin(swap);
}

bool output_new_file(const struct layout *layout, struct swap *swap)
{
    struct writer writer;
    if (!begin_writing(&writer, layout) || !begin_creation(layout, swap))
        return false;
    return write_for_swap(&writer, layout->files.items, NULL, swap, 0);
}

static bool copy_companion(const char *from, const char *to)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!path_is_folder(from))
        return copy_file(from, to, false);
    struct access access = ACCESS_FOR_ALL;
    if (!access_narrow_by_path(&access, from) || !access_make_folder(access, to))
        return false;
    if (!list_inside_companion(from, &listing))
        return false;
    report_unreachable_companions(from);
    VEC_EACH (name, &listing.names) {
        char inner_from[PATH_MAX], inner_to[PATH_MAX];
        if (!path_join(inner_from, from, *name) || !path_join(inner_to, to, *name) ||
            !copy_companion(inner_from, inner_to))
            return false;
    }
    return io_sync_folder(to);
}

bool output_new_folder(const struct layout *layout, struct swap *swap,
                       const char *companions_folder, const struct listing *companions)
{
    char folder[PATH_MAX], path[PATH_MAX], from[PATH_MAX];
    struct writer writer;
    if (!begin_writing(&writer, layout) || !begin_creation(layout, swap))
        return false;
    if (!swap_temporary(swap, 0, folder) || !access_make_folder(writer.access, folder))
        return false;
    VEC_EACH (file, &layout->files)
        if (layout_keeps(layout, file) && !(path_join(path, folder, file->name) &&
                                            write_file(&writer, file, NULL, path, NULL, 0)))
            return false;
    if (layout->index_name && !(path_join(path, folder, layout->index_name) &&
                                write_file(&writer, NULL, &layout->index, path, NULL, 0)))
        return false;
    if (companions->names.count)
        report_unreachable_companions(companions_folder);
    VEC_EACH (name, &companions->names)
        if (!path_join(from, companions_folder, *name) || !path_join(path, folder, *name) ||
            (!path_exists(path) && !copy_companion(from, path)))
            return false;
    return io_sync_folder(folder);
}
