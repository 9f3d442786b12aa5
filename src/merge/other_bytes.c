/* Choosing, for each tensor of another model, the cheapest way to have its bytes later. */
#include "base/mounts.h"
#include "base/report.h"
#include "base/text.h"
#include "expr/borrowed.h"
#include "expr/excerpt.h"
#include "expr/leaves.h"
#include "merge/copies.h"
#include "merge/other.h"
#include "stage/lock.h"

struct lender {
    const struct shard *shard;
    const struct shard *own; /* set if it is a file of TARGET's source too */
    bool is_in_mount;        /* so its bytes are gone with the next edit there */
    struct expr *borrowed;
};

struct securing {
    struct merging *merging;
    struct other *other;
    struct lender *lenders; /* one for each shard */
    struct copies copies;
    uint64_t *offsets; /* in the copies, for each tensor of the plan */
};

static bool meet_lender(struct securing *securing, const struct shard *shard, struct lender *lender)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    if (!path_real(real, shard->file.path))
        return false;
    *lender = (struct lender){shard, .is_in_mount = mounts_find_around(real, &mount)};
    VEC_EACH (own, &securing->merging->plan.source->shards)
        if (own->status.st_ino == shard->status.st_ino &&
            own->status.st_dev == shard->status.st_dev)
            lender->own = own;
    return true;
}

static bool meet_lenders(struct securing *securing)
{
    const struct source *source = securing->other->source;
    for (size_t i = 0; i < source->shards.count; i++)
        if (!meet_lender(securing, &source->shards.items[i], &securing->lenders[i]))
            return false;
    return true;
}

/* The tensor of TARGET's own source that has the very same bytes, or NULL. */
static const struct tensor *find_own(const struct securing *securing, const struct tensor *tensor)
{
    const struct source *source = securing->merging->plan.source;
    const struct tensor *own = source_find(source, tensor->name);
    if (!own || &source->shards.items[own->shard] != securing->lenders[tensor->shard].own)
        return NULL;
    bool is_same = own->offset == tensor->offset && own->size == tensor->size;
    return is_same && tensor_lies_in_file(own) && tensor_lies_in_file(tensor) ? own : NULL;
}

static bool needs_copy(const struct securing *securing, size_t position)
{
    const struct tensor *tensor = securing->other->matches[position];
    if (!securing->merging->chosen[position] || find_own(securing, tensor))
        return false;
    const struct lender *lender = &securing->lenders[tensor->shard];
    return !tensor_lies_in_file(tensor) || lender->is_in_mount || lender->own;
}

static bool make_copies(struct securing *securing)
{
    const struct other *other = securing->other;
    size_t count = securing->merging->plan.tensors.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += needs_copy(securing, i) ? other->matches[i]->size : 0;
    bool ok = true;
    progress_begin("copying into the stage", total);
    for (size_t i = 0; ok && i < count; i++)
        if (needs_copy(securing, i))
            ok = copies_add_tensor(&securing->copies, securing->merging->ws, other->source,
                                   other->matches[i], &securing->offsets[i]);
    progress_end();
    if (!ok || !copies_finish(&securing->copies))
        return false;
    AUTO_BUF struct buf size = {0};
    buf_size(&size, total);
    if (total && buf_ok(&size))
        notice("copied %s of %s into the stage, since no file holds those tensors as they are",
               size.data, other->source->path);
    return true;
}

static bool borrow(struct securing *securing, struct lender *lender)
{
    struct merge_result *result = securing->merging->result;
    struct staged_store *store = workspace_staged_files(securing->merging->ws);
    /* A link that comes and goes moves the ctime, which the file's mount takes for tampering. */
    bool may_link = !locks_are_taken(lender->shard->file.path);
    if (!(lender->borrowed = expr_borrow(store, lender->shard, may_link)))
        return false;
    if (borrowed_is_kept(lender->borrowed))
        return true;
    const char *path = arena_strdup(&result->arena, lender->shard->file.path);
    return path && VEC_PUSH(&result->must_stay, path);
}

static struct expr *secure_one(struct securing *securing, size_t position)
{
    const struct tensor *tensor = securing->other->matches[position];
    const struct tensor *own = find_own(securing, tensor);
    struct lender *lender = &securing->lenders[tensor->shard];
    if (own)
        return expr_of_tensor(securing->merging->plan.source, own);
    if (needs_copy(securing, position))
        return copies_bytes(&securing->copies, securing->offsets[position], tensor->size);
    if (!lender->borrowed && !borrow(securing, lender))
        return NULL;
    return expr_excerpt(lender->borrowed, tensor->offset, tensor->size);
}

static bool secure_all(struct securing *securing)
{
    const struct merging *merging = securing->merging;
    if (!meet_lenders(securing) || !make_copies(securing))
        return false;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (merging->chosen[i] && !(securing->other->bytes[i] = secure_one(securing, i)))
            return false;
    return true;
}

bool other_secure(struct other *other, struct merging *merging)
{
    size_t shards = other->source->shards.count;
    AUTO_FREE struct lender *lenders = mem_zeroed(shards, sizeof *lenders);
    AUTO_FREE uint64_t *offsets = mem_zeroed(merging->plan.tensors.count, sizeof *offsets);
    if (!lenders || !offsets)
        return false;
    struct securing securing = {merging, other, lenders, .offsets = offsets};
    bool ok = secure_all(&securing);
    copies_free(&securing.copies);
    for (size_t i = 0; i < shards; i++)
        expr_unref(lenders[i].borrowed);
    return ok;
}
