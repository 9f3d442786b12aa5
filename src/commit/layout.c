#include "commit/layout.h"

#include "commit/layout_file.h"
#include "format/safetensors.h"

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct placed *)a)->tensor->name,
                      ((const struct placed *)b)->tensor->name);
}

static size_t common_prefix(const struct placed *a, const struct placed *b)
{
    size_t length = 0;
    while (a->tensor->name[length] && a->tensor->name[length] == b->tensor->name[length])
        length++;
    return length;
}

/* Puts each new tensor beside the old one whose name is most like its own. */
static void anchor_new_tensors(struct layout *layout)
{
    VEC_SORT(&layout->placed, compare_names);
    struct placed *end = layout->placed.items + layout->placed.count;
    const struct placed *before = NULL, *after = layout->placed.items;
    for (struct placed *at = layout->placed.items; at < end; at++) {
        if (at->tensor->was) {
            before = at;
            continue;
        }
        while (after < end && (after < at || !after->tensor->was))
            after++;
        bool goes_before =
            after < end && (!before || common_prefix(at, after) > common_prefix(at, before));
        at->anchor = goes_before ? after->anchor : before ? before->anchor : NULL;
        at->side = goes_before ? -1 : 1;
    }
}

static bool order_tensors(struct layout *layout)
{
    bool any_new = false;
    if (!VEC_RESERVE(&layout->placed, layout->plan->tensors.count + 1))
        return false;
    VEC_EACH (tensor, &layout->plan->tensors) {
        layout->placed.items[layout->placed.count++] =
            (struct placed){.tensor = tensor, .anchor = tensor->was};
        any_new |= !tensor->was;
    }
    if (any_new)
        anchor_new_tensors(layout);
    VEC_SORT(&layout->placed, compare_header_order);
    return true;
}

static bool add_file(struct layout *layout, const char *name, const struct shard *shard,
                     size_t first, size_t end)
{
    return VEC_PUSH(&layout->files, (struct laid_file){.name = name,
                                                       .shard = shard,
                                                       .tensors = layout->placed.items + first,
                                                       .count = end - first});
}

static bool add_only_file(struct layout *layout, const char *name)
{
    const struct source *source = layout->plan->source;
    bool succeeds = source->shards.count == 1 && !source->is_checkpoint;
    return name &&
           add_file(layout, name, succeeds ? source->shards.items : NULL, 0, layout->placed.count);
}

/* The names under which diffusers, PEFT and transformers look for the converted weights. */
static const char *checkpoint_stem(const char *name)
{
    return starts_with(name, "diffusion_pytorch_model") ? "diffusion_pytorch_model"
           : starts_with(name, "adapter_model")         ? "adapter_model"
                                                        : "model";
}

/* What a folder's files are called: "model" for transformers, and whatever else the source uses. */
static const char *folder_stem(struct layout *layout)
{
    const char *name = path_name(layout->plan->source->path);
    if (layout->plan->source->is_checkpoint)
        return checkpoint_stem(name);
    const char *suffix = strstr(name, SAFETENSORS_SUFFIX);
    bool conventional = layout->plan->source->index ||
                        starts_with(name, "diffusion_pytorch_model") ||
                        starts_with(name, "adapter_model") || starts_with(name, "model.");
    return conventional && suffix ? arena_copy(&layout->arena, name, (size_t)(suffix - name))
                                  : "model";
}

static bool keep_shards(struct layout *layout)
{
    const struct source *source = layout->plan->source;
    size_t end = 0;
    layout->index_name = path_name(source->path);
    VEC_EACH (shard, &source->shards) {
        size_t first = end;
        for (; shard->file.fd >= 0 && end < layout->placed.count; end++) {
            const struct tensor *anchor = layout->placed.items[end].anchor;
            if (anchor && &source->shards.items[anchor->shard] != shard)
                break;
        }
        if (!add_file(layout, shard->name, shard, first, end))
            return false;
    }
    return end == layout->placed.count ||
           add_file(layout, "model-00001-of-00001" SAFETENSORS_SUFFIX, NULL, end,
                    layout->placed.count);
}

/* Fills the shard that starts at `first`, as transformers does. A larger tensor gets its own. */
static size_t end_by_size(const struct layout *layout, size_t first, uint64_t shard_size)
{
    size_t end = first;
    for (uint64_t size = 0; end < layout->placed.count; end++)
        if ((!add_u64(size, layout->placed.items[end].tensor->size, &size) || size > shard_size) &&
            end > first)
            break;
    return end;
}

static size_t end_as_in_source(const struct layout *layout, size_t first)
{
    const struct placed *placed = layout->placed.items;
    size_t end = first + 1;
    while (end < layout->placed.count && (!placed[first].anchor || !placed[end].anchor ||
                                          placed[end].anchor->shard == placed[first].anchor->shard))
        end++;
    return end;
}

/* Into files with new names. Without a size, they split where the source's do. */
static bool reshard(struct layout *layout, uint64_t shard_size)
{
    const char *stem = folder_stem(layout);
    if (!stem)
        return false;
    for (size_t first = 0, end = 0; first < layout->placed.count; first = end) {
        end = shard_size ? end_by_size(layout, first, shard_size) : end_as_in_source(layout, first);
        if (!add_file(layout, NULL, NULL, first, end))
            return false;
    }
    if (layout->files.count <= 1) {
        layout->files.count = 0;
        return add_only_file(layout, arena_printf(&layout->arena, "%s" SAFETENSORS_SUFFIX, stem));
    }
    for (size_t i = 0; i < layout->files.count; i++)
        if (!(layout->files.items[i].name =
                  arena_printf(&layout->arena, "%s-%05zu-of-%05zu" SAFETENSORS_SUFFIX, stem, i + 1,
                               layout->files.count)))
            return false;
    return (layout->index_name =
                arena_printf(&layout->arena, "%s" SAFETENSORS_SUFFIX INDEX_SUFFIX, stem));
}

static bool split_into_files(struct layout *layout, struct layout_goal goal)
{
    const struct source *source = layout->plan->source;
    if (goal.form == FORM_ONE_FILE)
        return add_only_file(layout, arena_strdup(&layout->arena, goal.file_name));
    if (source->is_checkpoint)
        return reshard(layout, goal.form == FORM_FOLDER ? goal.shard_size : 0);
    if (source->index && !(goal.form == FORM_FOLDER && goal.shard_size))
        return keep_shards(layout);
    if (goal.form == FORM_IN_PLACE)
        return add_only_file(layout, path_name(source->path));
    return reshard(layout, goal.shard_size);
}

static uint64_t count_parameters(const struct spec *spec)
{
    return spec->dtype->id == DTYPE_UNKNOWN ? 0 : spec_count(spec);
}

/* The one that the new index takes after, or NULL. */
static const struct index *old_index(const struct layout *layout)
{
    const struct source *source = layout->plan->source;
    return source->is_checkpoint ? NULL : source->index;
}

bool layout_write_index(const struct layout *layout, const char *const *names, struct buf *out)
{
    const struct source *source = layout->plan->source;
    AUTO_FREE struct index_row *rows = mem_zeroed(layout->placed.count, sizeof *rows);
    struct index_update update = {rows, .recount = source->index_origin != INDEX_READ};
    if (!rows)
        return false;
    VEC_EACH (file, &layout->files) {
        for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
            rows[update.count++] = (struct index_row){
                at->tensor->name, names ? names[file - layout->files.items] : file->name,
                at->anchor ? at->anchor->name : NULL};
            if (!add_u64(update.total_size, at->tensor->size, &update.total_size) ||
                !add_u64(update.parameters_after, count_parameters(at->tensor->spec),
                         &update.parameters_after))
                return FAIL(EINVAL, "the model's size overflows 64 bits");
        }
    }
    VEC_EACH (tensor, &source->tensors)
        if (!add_u64(update.parameters_before, count_parameters(&tensor->spec),
                     &update.parameters_before))
            return FAIL(EINVAL, "the model's size overflows 64 bits");
    return index_write(out, old_index(layout), update);
}

static bool index_is_affected(const struct layout *layout)
{
    const struct source *source = layout->plan->source;
    VEC_EACH (tensor, &layout->plan->tensors)
        if (!tensor->was || planned_is_renamed(tensor) || tensor->size != tensor->was->size ||
            count_parameters(tensor->spec) != count_parameters(&tensor->was->spec))
            return true;
    VEC_EACH (file, &layout->files)
        if (!file->shard)
            return true;
    return layout->plan->removed.count || source->index_damaged || source->lost.count;
}

static bool lay_index(struct layout *layout)
{
    const struct index *old = old_index(layout);
    if (old && !index_is_affected(layout))
        buf_add(&layout->index, old->text.data, old->text.length);
    else if (!layout_write_index(layout, NULL, &layout->index))
        return false;
    if (!buf_ok(&layout->index))
        return false;
    layout->index_changed = !old || !str_eq(old->text.data, layout->index.data);
    if (layout->index.length <= INDEX_LIMIT)
        return true;
    return FAIL(EINVAL,
                "the index would be over the limit of %" PRIu64
                " bytes; remove tensors, or give them shorter names",
                INDEX_LIMIT);
}

bool layout_build(struct layout *layout, const struct plan *plan, struct layout_goal goal)
{
    *layout = (struct layout){.plan = plan, .room = goal.room};
    if (!order_tensors(layout) || !split_into_files(layout, goal))
        return false;
    VEC_EACH (file, &layout->files)
        if (layout_keeps(layout, file) && !layout_file(layout, file, goal.clone_block))
            return FAIL_IN("%s", file->name);
    return !layout->index_name || lay_index(layout);
}

void layout_free(struct layout *layout)
{
    VEC_EACH (file, &layout->files)
        buf_free(&file->header);
    free(layout->files.items);
    free(layout->placed.items);
    free(layout->notices.items);
    buf_free(&layout->index);
    arena_free(&layout->arena);
    *layout = (struct layout){0};
}

/* The last tensor that starts at or before `offset`, which is the one that holds it. */
static const struct placed *placed_at(const struct laid_file *file, uint64_t offset)
{
    size_t low = 0, high = file->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (file->tensors[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &file->tensors[low];
}

bool layout_read(const struct layout *layout, const struct laid_file *file, void *data, size_t size,
                 uint64_t offset)
{
    size_t done = bytes_within(file->data_start, offset, size);
    if (done && file->header.length)
        memcpy(data, file->header.data + offset, done);
    else if (done && !shard_read(file->shard, data, done, offset))
        return false;
    for (size_t part; done < size; done += part) {
        const struct placed *placed = placed_at(file, offset + done - file->data_start);
        uint64_t inside = offset + done - file->data_start - placed->offset;
        part = bytes_within(placed->tensor->size, inside, size - done);
        AUTO_HELD struct bytes *held = bytes_hold(placed->tensor->bytes);
        if (!planned_read(layout->plan, placed->tensor, (char *)data + done, part, inside))
            return false;
    }
    return true;
}

struct bytes *layout_hold_at(const struct laid_file *file, uint64_t offset)
{
    if (offset < file->data_start)
        return NULL;
    return bytes_hold(placed_at(file, offset - file->data_start)->tensor->bytes);
}

bool layout_span(const struct layout *layout, const struct laid_file *file, uint64_t offset,
                 uint64_t size, struct span *span)
{
    *span = (struct span){size, NO_FILE};
    if (offset < file->data_start)
        return true;
    const struct placed *placed = placed_at(file, offset - file->data_start);
    uint64_t inside = offset - file->data_start - placed->offset;
    return planned_span(layout->plan, placed->tensor, inside,
                        min_u64(size, placed->tensor->size - inside), span);
}
