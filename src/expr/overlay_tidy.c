/* Keeping a file that is written again and again from piling up layers and hidden bytes. */
#include "expr/copy.h"
#include "expr/overlay.h"
#include "stage/staged_state.h"

/* A pile is squashed when it is this high, or takes this many times the size of its file. */
enum { PILE_HEIGHT_MAX = 24, PILE_USAGE_MAX = 2 };

static bool is_overlay(const struct bytes *bytes)
{
    return bytes && bytes->kind == &overlay_kind;
}

/* Whether `upper` owns every byte of the range that it could ask a base for. */
static bool covers(const struct layer *upper, uint64_t offset, uint64_t size)
{
    uint64_t end = min_u64(offset + size, upper->limit);
    if (offset >= end)
        return true;
    uint64_t owned = end - offset;
    return layer_owns(upper, offset, &owned) && owned == end - offset;
}

static bool hides(const struct layer *upper, const struct layer *lower)
{
    for (uint64_t at = 0, part; at < lower->size; at += part) {
        part = lower->size - at;
        if (layer_owns(lower, at, &part) && !covers(upper, at, part))
            return false;
    }
    return true;
}

struct bytes *overlay_without_hidden(struct bytes *overlay)
{
    struct layer *layer = overlay->layer;
    struct bytes *base = overlay_base(overlay);
    /* Blocks that were written in part hold bytes of the base, so a doubt of it must stay. */
    if (bytes_are_suspect(base) && layer->rewritten_to < layer->size)
        return bytes_ref(overlay);
    if (covers(layer, 0, layer->limit))
        base = NULL;
    while (is_overlay(base) && hides(layer, base->layer))
        base = overlay_base(base);
    return base == overlay_base(overlay) ? bytes_ref(overlay) : overlay_of_layer(layer, base);
}

/* Copies what `layer` claims to own out of `bytes`, syncs it, and puts it over `base`. */
static struct bytes *fill(struct layer *layer, struct bytes *bytes, struct bytes *base)
{
    struct file file;
    layer->suspect = bytes_are_suspect(bytes);
    layer->mtime = bytes->layer ? bytes->layer->mtime : layer->mtime;
    layer->synced = false;
    layer_hold(layer);
    bool ok = layer_create_file(layer) && layer_file(layer, &file);
    for (uint64_t at = 0, part; ok && at < layer->size; at += part) {
        part = layer->size - at;
        if (layer_owns(layer, at, &part))
            ok = bytes_copy(bytes, at, part, file, at);
    }
    /* The originals may be safe on disk, so the copy must be too before it stands for them. */
    if (ok)
        ok = layer_sync(layer);
    layer_release(layer);
    layer->sealed = true;
    return ok ? overlay_of_layer(layer, base) : NULL;
}

static bool add_staged_blocks(struct layer *to, const struct layer *from)
{
    for (uint64_t first = 0, end; first < to->staged.count; first = end) {
        end = blocks_run_end(&from->staged, first, to->staged.count);
        if (blocks_has(&from->staged, first) && !blocks_add(&to->staged, first, end))
            return false;
    }
    return true;
}

/* Copies the layers from `top` down to, but without, `base` into one. */
static struct bytes *merge_layers(struct layer_store *store, struct bytes *top, struct bytes *base)
{
    uint64_t limit = base ? bytes_size(top) : 0;
    for (const struct bytes *at = top; at != base; at = overlay_base(at))
        limit = min_u64(limit, at->layer->limit);
    struct layer *layer = layer_new(store, ++store->last_id, bytes_size(top), limit);
    if (!layer)
        return NULL;
    bool ok = true;
    for (const struct bytes *at = top; ok && at != base; at = overlay_base(at))
        ok = add_staged_blocks(layer, at->layer);
    struct bytes *merged = ok ? fill(layer, top, base) : NULL;
    layer_unref(layer);
    return merged;
}

struct bytes *overlay_squash(struct layer_store *store, struct bytes *bytes)
{
    size_t height = 0;
    uint64_t usage = 0;
    struct bytes *bottom = bytes;
    for (; is_overlay(bottom); bottom = overlay_base(bottom)) {
        height++;
        usage += layer_usage(bottom->layer);
    }
    if (height > 1 && usage / PILE_USAGE_MAX > max_u64(bytes_size(bytes), MIB))
        return merge_layers(store, bytes, bottom);
    if (height < PILE_HEIGHT_MAX)
        return bytes_ref(bytes);

    /* A large layer joins only others as large, so no block is copied more than log n times. */
    struct bytes *base = bytes;
    usage = 0;
    for (size_t taken = 0; is_overlay(base); base = overlay_base(base), taken++) {
        uint64_t next = layer_usage(base->layer);
        if (taken >= PILE_HEIGHT_MAX / 4 && next / 2 > usage)
            break;
        usage += next;
    }
    return merge_layers(store, bytes, base);
}

struct bytes *overlay_flatten(struct layer_store *store, struct bytes *bytes)
{
    if (is_overlay(bytes) && !overlay_base(bytes))
        return bytes_sync(bytes) ? bytes_ref(bytes) : NULL;
    struct layer *layer = layer_new(store, ++store->last_id, bytes_size(bytes), 0);
    if (!layer)
        return NULL;
    struct bytes *flat = fill(layer, bytes, NULL);
    layer_unref(layer);
    return flat;
}

struct bytes *overlay_on_pile(struct layer_store *store, struct bytes *base)
{
    AUTO_BYTES struct bytes *squashed = base ? overlay_squash(store, base) : NULL;
    /* Squashing takes room, and can wait for a later write unless the pile is at its limit. */
    return overlay_new(store, squashed ? squashed : base);
}

struct bytes *overlay_skip_unwritten(struct bytes *bytes)
{
    for (; is_overlay(bytes) && overlay_base(bytes); bytes = overlay_base(bytes)) {
        uint64_t size = bytes_size(overlay_base(bytes)), alike = size;
        if (bytes_size(bytes) != size || layer_owns(bytes->layer, 0, &alike) || alike != size)
            break;
    }
    return bytes;
}
