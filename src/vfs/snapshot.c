#include "vfs/snapshot.h"

#include "base/clock.h"
#include "base/json_writer.h"
#include "draft/mirror.h"
#include "format/tamper.h"
#include "listing/inventory.h"
#include "vfs/gguf_version.h"

void snapshot_unref(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1)
        return;
    gguf_version_unref(snapshot->gguf);
    review_free(&snapshot->review);
    for (size_t i = 0; i < TEXT_KINDS; i++)
        buf_free(&snapshot->texts[i]);
    free(snapshot);
}

static struct snapshot *build(struct workspace *ws)
{
    struct snapshot *snapshot = mem_zeroed(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    atomic_init(&snapshot->references, 1);
    snapshot->gguf_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    snapshot->time = clock_now();

    /* If an edit comes before the plan is made, this generation makes it count as outdated. */
    workspace_lock_shared(ws);
    snapshot->generation = workspace_draft(ws)->weights_generation;
    workspace_unlock_shared(ws);
    if (review_preview(&snapshot->review, ws))
        return snapshot;
    snapshot_unref(snapshot);
    return NULL;
}

bool snapshot_is_current(const struct snapshot *snapshot, struct workspace *ws)
{
    workspace_lock_shared(ws);
    bool is_current = snapshot->generation == workspace_draft(ws)->weights_generation;
    workspace_unlock_shared(ws);
    return is_current;
}

static void add_line(struct buf *out, const struct source *source, const struct planned *tensor)
{
    json_begin_object(out, NULL);
    json_put_text(out, "name", tensor->name);
    json_put_text(out, "path", tensor->path);
    json_put_spec(out, tensor->spec);
    json_put_count(out, "bytes", tensor->size);
    /* The place of other bytes than the tensor's would only mislead. */
    const struct tensor *stored = tensor->unedited;
    if (!stored || !tensor_lies_in_file(stored)) {
        json_put_null(out, "file");
        json_put_null(out, "offset");
    } else {
        json_put_text(out, "file", source->shards.items[stored->shard].name);
        json_put_count(out, "offset", stored->start);
    }
    json_end_line(out);
}

/* As the source lists them, with new ones last: an edit must not shuffle the lines. */
static int compare_source_order(const void *left, const void *right)
{
    const struct planned *a = *(const struct planned *const *)left,
                         *b = *(const struct planned *const *)right;
    if (!a->was || !b->was)
        return a->was ? -1 : b->was ? 1 : strcmp(a->name, b->name);
    return compare_u64((uintptr_t)a->was, (uintptr_t)b->was);
}

static bool list_tensors(const struct snapshot *snapshot, struct buf *out)
{
    size_t count = snapshot->review.plan.tensors.count;
    AUTO_FREE const struct planned **order = mem_zeroed(count, sizeof(struct planned *));
    if (!order)
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = &snapshot->review.plan.tensors.items[i];
    qsort(order, count, sizeof(struct planned *), compare_source_order);
    for (size_t i = 0; i < count; i++)
        add_line(out, snapshot->review.plan.source, order[i]);
    return buf_ok(out);
}

static bool summarise(const struct snapshot *snapshot, struct buf *out)
{
    const struct plan *plan = &snapshot->review.plan;
    AUTO_INVENTORY struct inventory inventory = {&plan->source->model, .fold = true};
    VEC_EACH (tensor, &plan->tensors)
        if (!VEC_PUSH(&inventory.tensors,
                      (struct listed_tensor){tensor->name, tensor->spec, tensor->size}))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs) {
        if (!tie_is_possible(plan->source, &plan->metadata, pair->key) ||
            plan_find(plan, pair->key))
            continue;
        if (plan_find(plan, pair->value) && !VEC_PUSH(&inventory.ties, *pair))
            return false;
    }
    return inventory_write_table(&inventory, out);
}

static bool write_text(struct snapshot *snapshot, enum snapshot_text text)
{
    struct buf *out = &snapshot->texts[text];
    if (out->data)
        return true;
    bool written = text == TEXT_SUMMARY ? summarise(snapshot, out) : list_tensors(snapshot, out);
    if (!written)
        buf_free(out);
    return written;
}

struct snapshot *snapshot_take(struct vfs *vfs, enum snapshot_text text)
{
    struct views *views = &vfs->views;
    pthread_mutex_lock(&views->snapshot_lock);
    if (!views->snapshot || !snapshot_is_current(views->snapshot, vfs->ws)) {
        snapshot_unref(views->snapshot);
        views->snapshot = build(vfs->ws);
    }
    struct snapshot *snapshot = views->snapshot;
    if (snapshot && text != NO_TEXT && !write_text(snapshot, text))
        snapshot = NULL;
    if (snapshot)
        atomic_fetch_add(&snapshot->references, 1);
    pthread_mutex_unlock(&views->snapshot_lock);
    return snapshot;
}

void vfs_drop_caches(struct vfs *vfs)
{
    pthread_mutex_lock(&vfs->views.snapshot_lock);
    snapshot_unref(vfs->views.snapshot);
    vfs->views.snapshot = NULL;
    pthread_mutex_unlock(&vfs->views.snapshot_lock);
}

void snapshot_stamp_companions(struct vfs *vfs)
{
    struct companions companions;
    uint64_t stamp;
    const struct source *source = vfs->draft->source;
    /* Without a stamp, no companion outlasts its weights. */
    if (workspace_companions(vfs->ws, source, &companions) &&
        companions_stamp(&companions, &stamp) && source_check_current(source))
        vfs->views.companions_stamp = stamp;
    companions_free(&companions);
}
