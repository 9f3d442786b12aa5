#include "layout/layout.h"

#include "base/hash.h"
#include "format/gguf/gguf.h"
#include "format/gguf/split.h"
#include "format/locate/weights_name.h"
#include "format/safetensors/header.h"
#include "format/shard.h"
#include "layout/file.h"
#include "layout/index.h"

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

/* One component, while it is being laid out. */
struct portion {
    struct layout *layout;
    uint32_t position;
    struct component component;
    struct former_name former;
    struct placed *placed; /* its tensors */
    size_t count, first_file;
    const char *index_name; /* in its own folder */
};

/* Puts each new tensor beside the old one whose name is most like its own. */
static void anchor_new_tensors(struct portion *portion)
{
    qsort(portion->placed, portion->count, sizeof *portion->placed, compare_names);
    struct placed *end = portion->placed + portion->count;
    const struct placed *before = NULL, *after = portion->placed;
    for (struct placed *at = portion->placed; at < end; at++) {
        if (at->anchor) {
            before = at;
            continue;
        }
        while (after < end && (after < at || !after->anchor))
            after++;
        bool goes_before =
            after < end && (!before || common_prefix(at, after) > common_prefix(at, before));
        at->anchor = goes_before ? after->anchor : before ? before->anchor : NULL;
        at->side = goes_before ? -1 : 1;
    }
}

static void order_tensors(struct portion *portion)
{
    struct layout *layout = portion->layout;
    const char *prefix = portion->component.prefix;
    bool any_new = false;
    portion->placed = layout->placed.items + layout->placed.count;
    VEC_EACH (tensor, &layout->plan->tensors) {
        if (!starts_with(tensor->name, prefix))
            continue;
        /* One that comes from another component is new to this one. */
        bool is_new = !tensor->was || !starts_with(tensor->was->name, prefix);
        portion->placed[portion->count++] =
            (struct placed){.tensor = tensor, .anchor = is_new ? NULL : tensor->was};
        any_new |= is_new;
    }
    layout->placed.count += portion->count;
    if (any_new)
        anchor_new_tensors(portion);
    qsort(portion->placed, portion->count, sizeof *portion->placed, compare_header_order);
}

static const char *path_in(const struct portion *portion, const char *name)
{
    return arena_printf(&portion->layout->arena, "%s%s", portion->component.prefix, name);
}

static const struct shard *shard_at(const struct portion *portion, size_t position)
{
    return &portion->layout->plan->source->shards.items[portion->component.first_shard + position];
}

static bool add_file(struct portion *portion, const char *name, const struct shard *shard,
                     size_t first, size_t end)
{
    struct laid_file file = {.name = path_in(portion, name),
                             .component = portion->position,
                             .is_indexed = portion->index_name,
                             .shard = shard,
                             .tensors = portion->placed + first,
                             .count = end - first,
                             .alignment = 1};
    return file.name && VEC_PUSH(&portion->layout->files, file);
}

static bool add_only_file(struct portion *portion, const char *name)
{
    const struct source *own = portion->component.source;
    bool succeeds = own->shards.count == 1 && own->container == portion->layout->container;
    return add_file(portion, name, succeeds ? shard_at(portion, 0) : NULL, 0, portion->count);
}

/*
 * What a folder's files are called. Weights keep the name that they had in a model's folder, since
 * a loader looks for that. Any others become transformers' "model".
 */
static struct weights_name name_in_folder(const struct portion *portion)
{
    const struct source *own = portion->component.source;
    const char *former = *portion->component.prefix ? NULL : portion->former.name;
    const char *file = former ? former : path_name(own->path);
    bool is_checkpoint = former ? !strstr(former, SAFETENSORS_SUFFIX) : !source_is_writable(own);
    struct weights_name name;
    bool is_parsed = weights_name_parse(&name, file);
    if (is_parsed && name.is_usual && name.is_checkpoint == is_checkpoint)
        return name;
    if (is_checkpoint && starts_with(file, "diffusion_pytorch_model"))
        return (struct weights_name){.stem = "diffusion_pytorch_model"};
    if (is_checkpoint && starts_with(file, "adapter_model"))
        return (struct weights_name){.stem = "adapter_model"};
    bool has_a_home = former ? portion->former.has_a_home || name.is_index
                             : own->index || own->folder_was_named || *portion->component.prefix;
    has_a_home |=
        starts_with(file, "diffusion_pytorch_model") || starts_with(file, "adapter_model");
    if (is_parsed && has_a_home && !name.is_checkpoint && !is_checkpoint)
        return name;
    return (struct weights_name){.stem = "model"};
}

static bool name_index(struct portion *portion, const struct weights_name *name)
{
    char index[PATH_MAX];
    if (!weights_name_of_index(index, name))
        return false;
    portion->index_name = arena_strdup(&portion->layout->arena, index);
    return portion->index_name;
}

static bool keep_shards(struct portion *portion, enum layout_form form)
{
    const struct source *own = portion->component.source;
    struct weights_name name = name_in_folder(portion);
    size_t end = 0;
    portion->index_name = path_name(own->path);
    if (form == FORM_FOLDER && name.is_usual && !name_index(portion, &name))
        return false;
    for (size_t i = 0; i < own->shards.count; i++) {
        const struct shard *shard = shard_at(portion, i);
        size_t first = end;
        for (; shard->file.fd >= 0 && end < portion->count; end++) {
            const struct tensor *anchor = portion->placed[end].anchor;
            if (anchor && anchor->shard != portion->component.first_shard + i)
                break;
        }
        if (!add_file(portion, own->shards.items[i].name, shard, first, end))
            return false;
    }
    return end == portion->count ||
           add_file(portion, "model-00001-of-00001" SAFETENSORS_SUFFIX, NULL, end, portion->count);
}

/* Fills the shard that starts at `first`, as transformers does. A larger tensor gets its own. */
static size_t end_by_size(const struct portion *portion, size_t first, uint64_t shard_size)
{
    size_t end = first;
    for (uint64_t size = 0; end < portion->count; end++)
        if ((!add_u64(size, portion->placed[end].tensor->size, &size) || size > shard_size) &&
            end > first)
            break;
    return end;
}

static size_t end_as_in_source(const struct portion *portion, size_t first)
{
    const struct placed *placed = portion->placed;
    size_t end = first + 1;
    while (end < portion->count && (!placed[first].anchor || !placed[end].anchor ||
                                    placed[end].anchor->shard == placed[first].anchor->shard))
        end++;
    return end;
}

static size_t end_of_shard(const struct portion *portion, size_t first, uint64_t shard_size)
{
    return shard_size ? end_by_size(portion, first, shard_size) : end_as_in_source(portion, first);
}

/* Into files with new names. Without a size, they split where the source's do. */
static bool reshard(struct portion *portion, uint64_t shard_size)
{
    struct weights_name name = name_in_folder(portion);
    char file[PATH_MAX];
    size_t count = 0;
    for (size_t first = 0; first < portion->count; count++)
        first = end_of_shard(portion, first, shard_size);
    if (count <= 1)
        return weights_name_of_file(file, &name, 1, 1) && add_only_file(portion, file);
    if (!name_index(portion, &name))
        return false;
    for (size_t number = 1, first = 0; number <= count; number++) {
        size_t end = end_of_shard(portion, first, shard_size);
        if (!weights_name_of_file(file, &name, number, count) ||
            !add_file(portion, file, NULL, first, end))
            return false;
        first = end;
    }
    return true;
}

static bool keep_split(struct portion *portion)
{
    size_t count = portion->component.source->shards.count, end = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = end;
        while (end < portion->count &&
               (!portion->placed[end].anchor || portion->placed[end].anchor->shard == i))
            end++;
        if (!add_file(portion, shard_at(portion, i)->name, shard_at(portion, i), first, end))
            return false;
    }
    return true;
}

/* As split_into_files(), for a container that has no index and whose names mean nothing to it. */
static bool split_gguf(struct portion *portion, struct layout_goal goal)
{
    const struct source *own = portion->component.source;
    bool is_resized = goal.form == FORM_FOLDER && goal.shard_size;
    if (source_is_split(own) && !is_resized)
        return keep_split(portion);
    if (goal.form == FORM_OVER_SOURCE)
        return add_only_file(portion, path_name(own->path));
    const char *name = goal.former.name ? goal.former.name : path_name(own->path);
    char file[PATH_MAX];
    struct split_place place = {0};
    for (size_t first = 0; is_resized && first < portion->count; place.count++)
        first = end_by_size(portion, first, goal.shard_size);
    if (place.count <= 1)
        return split_name(file, name, (struct split_place){0, 1}) && add_only_file(portion, file);
    if (place.count > SPLIT_LIMIT)
        return FAIL(EINVAL, "a split set has at most %d files; raise shard_size", SPLIT_LIMIT);
    for (size_t first = 0, end; place.position < place.count; place.position++, first = end) {
        end = end_by_size(portion, first, goal.shard_size);
        if (!split_name(file, name, place) || !add_file(portion, file, NULL, first, end))
            return false;
    }
    return true;
}

static bool split_into_files(struct portion *portion, struct layout_goal goal)
{
    const struct source *own = portion->component.source;
    if (goal.form == FORM_ONE_FILE)
        return add_only_file(portion, goal.file_name);
    if (source_is_gguf(own))
        return split_gguf(portion, goal);
    if (own->container != portion->layout->container)
        return reshard(portion, goal.form == FORM_FOLDER ? goal.shard_size : 0);
    if (own->index && !(goal.form == FORM_FOLDER && goal.shard_size))
        return keep_shards(portion, goal.form);
    if (goal.form == FORM_OVER_SOURCE)
        return add_only_file(portion, path_name(own->path));
    return reshard(portion, goal.shard_size);
}

/* Its index goes as a shard does that has lost all its tensors. */
static bool drop_files(struct portion *portion)
{
    const struct source *own = portion->component.source;
    portion->index_name = path_name(own->path);
    for (size_t i = 0; i < own->shards.count; i++)
        if (!add_file(portion, own->shards.items[i].name, shard_at(portion, i), 0, 0))
            return false;
    if (!own->index || !own->shards.count)
        return true;
    return add_file(portion, portion->index_name, shard_at(portion, 0), 0, 0);
}

static bool lay_component(struct layout *layout, uint32_t position, struct layout_goal goal)
{
    struct portion portion = {layout, position, component_at(layout->plan->source, position),
                              goal.former, .first_file = layout->files.count};
    order_tensors(&portion);
    if (map_get(&layout->plan->dropped_components, portion.component.prefix) != NOT_FOUND)
        return drop_files(&portion);
    if (!split_into_files(&portion, goal))
        return false;
    for (size_t i = portion.first_file; i < layout->files.count; i++) {
        struct laid_file *file = &layout->files.items[i];
        if (layout_keeps(file) && !layout_file(layout, file, goal.clone_block))
            return FAIL_IN("%s", file->name);
    }
    if (!portion.index_name)
        return true;
    struct laid_index index = {path_in(&portion, portion.index_name), position};
    if (!index.name || !VEC_PUSH(&layout->indexes, index))
        return false;
    return layout_index(layout, &layout->indexes.items[layout->indexes.count - 1]);
}

static bool check_form(const struct source *source, enum layout_form form)
{
    if (form != FORM_ONE_FILE || !source_is_pipeline(source))
        return true;
    return FAIL(EINVAL, "a pipeline cannot be one file; name a folder as the output, or the folder "
                        "of one component as the source");
}

/* The one that the file's name asks for, or else the source's if stfs can write that. */
static const struct container *choose_container(const struct source *source,
                                                struct layout_goal goal)
{
    const struct container *named =
        goal.form == FORM_ONE_FILE ? container_of_name(goal.file_name) : NULL;
    return named ? named : source_is_writable(source) ? source->container : &safetensors_container;
}

bool layout_build(struct layout *layout, const struct plan *plan, struct layout_goal goal)
{
    *layout = (struct layout){
        .plan = plan, .container = choose_container(plan->source, goal), .room = goal.room};
    if (!check_form(plan->source, goal.form) ||
        !gguf_check_output(plan->source, goal.form == FORM_ONE_FILE ? goal.file_name : NULL) ||
        !VEC_RESERVE(&layout->placed, plan->tensors.count + 1))
        return false;
    for (uint32_t i = 0; i < component_count(plan->source); i++)
        if (!lay_component(layout, i, goal))
            return false;
    assert(layout->placed.count == plan->tensors.count);
    return true;
}

const char *layout_model_name(const struct layout *layout)
{
    if (source_is_pipeline(layout->plan->source))
        return path_name(layout->plan->source->path);
    return layout->indexes.count ? layout->indexes.items[0].name : layout->files.items[0].name;
}

void layout_free(struct layout *layout)
{
    VEC_EACH (file, &layout->files)
        buf_free(&file->header);
    free(layout->files.items);
    free(layout->placed.items);
    free(layout->notices.items);
    VEC_EACH (index, &layout->indexes)
        buf_free(&index->text);
    free(layout->indexes.items);
    arena_free(&layout->arena);
    *layout = (struct layout){0};
}

uint64_t layout_version(const struct laid_file *file)
{
    uint64_t version = file->header.length ? hash_bytes(file->header.data, file->header.length, 0)
                                           : expr_version(file->shard->bytes);
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
        const struct planned *tensor = at->tensor;
        uint64_t parts[] = {expr_version(tensor->bytes ? tensor->bytes : tensor->unedited->expr),
                            tensor->bytes ? UINT64_MAX : tensor->unedited->start};
        version = hash_bytes(parts, sizeof parts, version);
    }
    return version;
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
        if (!part) {
            part = bytes_within(placed->tensor->size + layout_padding(file, placed), inside,
                                size - done);
            memset((char *)data + done, 0, part);
            continue;
        }
        AUTO_HELD struct expr *held = expr_hold(placed->tensor->bytes);
        if (!planned_read(layout->plan, placed->tensor, (char *)data + done, part, inside))
            return false;
    }
    return true;
}

struct expr *layout_hold_at(const struct laid_file *file, uint64_t offset)
{
    if (offset < file->data_start)
        return NULL;
    return expr_hold(placed_at(file, offset - file->data_start)->tensor->bytes);
}

bool layout_span(const struct laid_file *file, uint64_t offset, uint64_t size, struct span *span)
{
    *span = (struct span){size, NO_FILE};
    if (offset < file->data_start)
        return true;
    const struct placed *placed = placed_at(file, offset - file->data_start);
    uint64_t inside = offset - file->data_start - placed->offset;
    if (inside >= placed->tensor->size) {
        span->size = min_u64(size, placed->tensor->size + layout_padding(file, placed) - inside);
        return true;
    }
    return planned_span(placed->tensor, inside, min_u64(size, placed->tensor->size - inside), span);
}
