#include "layout/file.h"

#include "base/copy.h"
#include "expr/overlay.h"
#include "format/source_tensor.h"
#include "layout/hashes.h"
#include "layout/metadata.h"

/* A file with less than this to share is not worth a block of padding. */
#define CLONE_WORTHWHILE MIB
#define LEAST_ROOM (16 * KIB)

int compare_header_order(const void *left, const void *right)
{
    const struct placed *a = left, *b = right;
    if (a->anchor != b->anchor)
        return compare_u64((uintptr_t)a->anchor, (uintptr_t)b->anchor);
    return a->side != b->side ? a->side - b->side : strverscmp(a->tensor->name, b->tensor->name);
}

/* New tensors go last, so that the old ones keep their offsets. */
static int compare_data_order(const void *left, const void *right)
{
    const struct tensor *a = ((const struct placed *)left)->tensor->was;
    const struct tensor *b = ((const struct placed *)right)->tensor->was;
    if (!a || !b)
        return a == b ? compare_header_order(left, right) : a ? -1 : 1;
    int order = compare_tensor_places(&a, &b);
    if (order)
        return order;
    return a->size != b->size ? compare_u64(a->size, b->size) : compare_header_order(left, right);
}

static int compare_widest_first(const void *left, const void *right)
{
    unsigned a = dtype_alignment(((const struct placed *)left)->tensor->spec->dtype);
    unsigned b = dtype_alignment(((const struct placed *)right)->tensor->spec->dtype);
    return a != b ? compare_u64(b, a) : compare_data_order(left, right);
}

static void sort(struct placed *tensors, size_t count, int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < count; i++) {
        if (compare(&tensors[i - 1], &tensors[i]) > 0) {
            qsort(tensors, count, sizeof *tensors, compare);
            return;
        }
    }
}

static bool is_aligned(const struct placed *placed, uint64_t data_start)
{
    return !placed->tensor->size ||
           (data_start + placed->offset) % dtype_alignment(placed->tensor->spec->dtype) == 0;
}

/* Leaves the size of the data in `file->size`. */
static bool assign_offsets(struct laid_file *file, bool *aligned)
{
    *aligned = true;
    file->size = 0;
    for (struct placed *placed = file->tensors; placed < file->tensors + file->count; placed++) {
        placed->offset = file->size;
        *aligned &= is_aligned(placed, 0);
        if (!add_u64(file->size, placed->tensor->size, &file->size) ||
            !add_u64(file->size, layout_padding(file, placed), &file->size) ||
            file->size > INT64_MAX - KIB * MIB)
            return FAIL(EINVAL, "the file would be larger than any filesystem allows");
    }
    return true;
}

/* Whether every tensor is where the shard has it, so that only bytes and labels can differ. */
static bool keeps_places(const struct source *source, const struct laid_file *file)
{
    const struct shard *shard = file->shard;
    if (!shard || shard->needs_new_header || shard->tensor_count != file->count ||
        shard->data_start + file->size != (uint64_t)shard->status.st_size)
        return false;
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
        const struct tensor *was = at->tensor->was;
        if (!was || &source->shards.items[was->shard] != shard)
            return false;
        if (was->size != at->tensor->size || was->offset != shard->data_start + at->offset)
            return false;
        if (!spec_same_dtype(&was->spec, at->tensor->spec) &&
            !(is_aligned(at, 0) && is_aligned(at, shard->data_start)))
            return false;
    }
    return true;
}

static bool keeps_labels(const struct laid_file *file)
{
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++)
        if (planned_is_renamed(at->tensor) || !spec_equal(at->tensor->spec, &at->tensor->was->spec))
            return false;
    return true;
}

/* The source's tensor whose blocks this one still has wherever it has not been written, or NULL. */
static const struct tensor *tensor_underneath(const struct plan *plan, const struct planned *tensor)
{
    const struct expr *bytes = tensor->bytes;
    while (bytes && bytes->kind == &overlay_kind)
        bytes = overlay_base(bytes);
    return bytes ? expr_as_tensor(bytes, plan->source) : tensor->unedited;
}

static uint64_t data_alignment(const struct layout *layout, const struct laid_file *file)
{
    return max_u64(layout->container->alignment, file->alignment);
}

/* The start of the data, modulo `block`, at which the most bytes can be cloned, and how many. */
static bool find_clone_residue(const struct layout *layout, const struct laid_file *file,
                               uint64_t block, uint64_t *residue, uint64_t *shared)
{
    uint64_t alignment = data_alignment(layout, file);
    AUTO_FREE uint64_t *votes = mem_zeroed((size_t)(block / alignment), sizeof *votes);
    if (!votes)
        return false;
    size_t best = 0;
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
        const struct tensor *from = tensor_underneath(layout->plan, at->tensor);
        uint64_t start = from ? (from->start - at->offset) % block : 0;
        if (!from || !tensor_lies_in_file(from) || start % alignment)
            continue;
        votes[start / alignment] += min_u64(from->size, at->tensor->size);
        best = votes[start / alignment] > votes[best] ? start / alignment : best;
    }
    *residue = best * alignment;
    *shared = votes[best];
    return true;
}

/* Enough for a model card in the metadata, or for a prefix on every name. */
static uint64_t room_after(const struct container *container, uint64_t tight)
{
    uint64_t room = max_u64(LEAST_ROOM, tight / 4), limit = container->last_data_start;
    if (container->most_room)
        room = min_u64(room, container->most_room);
    return min_u64(room, limit - min_u64(tight, limit));
}

/* Whether a header that needs `tight` bytes can be padded so that the data starts there. */
static bool can_start_at(const struct layout *layout, const struct laid_file *file, uint64_t tight,
                         uint64_t start)
{
    uint64_t alignment = data_alignment(layout, file);
    if (start < tight || (layout->container->tensor_alignment && start % alignment))
        return false;
    return start - tight < alignment || start - tight >= layout->container->least_padding;
}

static bool choose_data_start(const struct layout *layout, struct laid_file *file, uint64_t tight,
                              bool same_places, uint64_t clone_block)
{
    uint64_t alignment = data_alignment(layout, file), limit = layout->container->last_data_start;
    uint64_t before = file->shard ? file->shard->data_start : 0;
    /* Padding that takes a key of its own shows, so it must be of use. */
    uint64_t tolerated_slack =
        max_u64(clone_block, layout->container->least_padding ? alignment : SMALLEST_CLONE_BLOCK);
    if (layout->container->least_padding && file->size < CLONE_WORTHWHILE)
        tolerated_slack = alignment;
    uint64_t room = layout->room ? room_after(layout->container, tight) : 0;
    uint64_t least_slack = layout->room >= ROOM_MAKE ? room / 2 : 0;
    bool fits =
        same_places && tight + least_slack <= before && can_start_at(layout, file, tight, before);
    if (fits && (layout->room || before - tight < tolerated_slack)) {
        file->data_start = before;
        return true;
    }
    file->data_start = div_round_up(tight + room, alignment) * alignment;
    if (!can_start_at(layout, file, tight, file->data_start))
        file->data_start = div_round_up(tight, alignment) * alignment;
    if (clone_block <= alignment)
        return true;
    uint64_t residue, shared;
    if (!find_clone_residue(layout, file, clone_block, &residue, &shared))
        return false;
    uint64_t padded = file->data_start + (residue - file->data_start) % clone_block;
    if (!can_start_at(layout, file, tight, padded))
        padded += clone_block;
    if (shared >= CLONE_WORTHWHILE && padded <= limit)
        file->data_start = padded;
    return true;
}

struct placed *layout_header_order(const struct layout *layout, const struct laid_file *file)
{
    struct placed *listed = mem_zeroed(file->count, sizeof *listed);
    if (listed && file->count) {
        memcpy(listed, file->tensors, file->count * sizeof *listed);
        if (!layout->container->tensor_alignment)
            sort(listed, file->count, compare_header_order);
    }
    return listed;
}

static bool write_header(const struct layout *layout, struct laid_file *file,
                         const struct metadata *metadata, bool same_places, uint64_t clone_block)
{
    const struct shard *shard = file->shard;
    bool with_metadata =
        metadata->pairs.count || (shard && shard->has_metadata && !shard->metadata.pairs.count);
    size_t metadata_position = shard ? (size_t)min_u64(shard->metadata_position, file->count) : 0;
    AUTO_FREE struct placed *listed = layout_header_order(layout, file);
    AUTO_FREE struct header_entry *entries = mem_zeroed(file->count, sizeof *entries);
    if (!listed || !entries)
        return false;
    size_t prefix = strlen(component_at(layout->plan->source, file->component).prefix);
    for (size_t i = 0; i < file->count; i++) {
        const struct planned *tensor = listed[i].tensor;
        entries[i] = (struct header_entry){tensor->name + prefix, tensor->spec, listed[i].offset,
                                           tensor->size};
    }
    struct header_contents contents = {entries,
                                       file->count,
                                       with_metadata ? metadata : NULL,
                                       metadata_position,
                                       data_alignment(layout, file),
                                       shard ? shard->version : 0};
    uint64_t tight;
    return layout->container->begin_header(&file->header, &contents, &tight) &&
           choose_data_start(layout, file, tight, same_places, clone_block) &&
           layout->container->end_header(&file->header, &contents, file->data_start);
}

bool layout_file(struct layout *layout, struct laid_file *file, uint64_t clone_block)
{
    CLEANUP(metadata_free) struct metadata metadata = {0};
    const struct container *container = layout->container;
    bool aligned;
    if (!layout_gather_metadata(layout, file, &metadata) ||
        (container->tensor_alignment && !container->tensor_alignment(&metadata, &file->alignment)))
        return false;
    sort(file->tensors, file->count, compare_data_order);
    if (!assign_offsets(file, &aligned))
        return false;
    bool same_places = keeps_places(layout->plan->source, file);
    if (!same_places && !aligned && !container->tensor_alignment) {
        /* The format allows no gaps, so only the order can align them. */
        sort(file->tensors, file->count, compare_widest_first);
        if (!assign_offsets(file, &aligned))
            return false;
    }
    bool modified = false;
    for (size_t i = 0; i < file->count; i++)
        modified |= planned_is_modified(file->tensors[i].tensor);
    bool is_relabelled = !same_places || !keeps_labels(file);
    file->has_same_tensors = !is_relabelled && !modified;
    if (!layout_drop_stale_hashes(layout, file, &metadata))
        return false;
    bool needs_room = layout->room == ROOM_FOR_ALL || (modified && layout->room == ROOM_MAKE);
    if (!is_relabelled && !needs_room && metadata_equal(&metadata, &file->shard->metadata))
        file->data_start = file->shard->data_start;
    else if (!write_header(layout, file, &metadata, same_places, clone_block))
        return false;
    file->size += file->data_start;
    file->changed = file->header.length || modified;
    return true;
}
