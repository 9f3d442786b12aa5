/* Choosing, for each tensor of another model, the cheapest way to have its bytes later. */
#include "edit/lending.h"

#include "base/mounts.h"
#include "base/report.h"
#include "base/text.h"
#include "edit/copies.h"
#include "expr/borrowed.h"
#include "expr/replace_files.h"
#include "format/source_tensor.h"
#include "format/tamper.h"
#include "stage/lock.h"

struct lender {
    const struct expr *file;
    const struct shard *own; /* set if it is a file of TARGET's source too */
    bool is_in_mount;        /* so its bytes are gone with the next edit there */
    struct expr *borrowed;
};

struct securing {
    struct lending lending;
    struct lender *lenders; /* one for each shard, in the order of compare_lenders() */
    struct copies copies;
    uint64_t *offsets; /* in the copies, for each of the wanted */
};

static bool meet_lender(struct securing *securing, const struct shard *shard, struct lender *lender)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    if (!path_real(real, shard->file.path))
        return false;
    *lender = (struct lender){shard->bytes, .is_in_mount = mounts_find_around(real, &mount)};
    VEC_EACH (own, &securing->lending.own->shards)
        if (own->status.st_ino == shard->status.st_ino &&
            own->status.st_dev == shard->status.st_dev)
            lender->own = own;
    return true;
}

static int compare_lenders(const void *a, const void *b)
{
    return compare_u64(((const struct lender *)a)->file->serial,
                       ((const struct lender *)b)->file->serial);
}

static struct lender *lender_of(const struct securing *securing, const struct source_file *file)
{
    struct lender *lender =
        bsearch(&(struct lender){&file->expr}, securing->lenders,
                securing->lending.other->shards.count, sizeof *lender, compare_lenders);
    assert(lender);
    return lender;
}

static bool meet_lenders(struct securing *securing)
{
    const struct source *source = securing->lending.other;
    for (size_t i = 0; i < source->shards.count; i++)
        if (!meet_lender(securing, &source->shards.items[i], &securing->lenders[i]))
            return false;
    qsort(securing->lenders, source->shards.count, sizeof *securing->lenders, compare_lenders);
    return true;
}

/* The tensor of TARGET's own source that has the very same bytes, or NULL. */
static const struct tensor *find_own(const struct securing *securing, const struct tensor *tensor)
{
    const struct source *source = securing->lending.own;
    const struct tensor *own = source_find(source, tensor->name);
    if (!own || !tensor_lies_in_file(own) || !tensor_lies_in_file(tensor))
        return NULL;
    const struct lender *lender = lender_of(securing, expr_as_source_file(tensor->expr));
    bool is_same_file = &source->shards.items[own->shard] == lender->own;
    return is_same_file && own->start == tensor->start && own->size == tensor->size ? own : NULL;
}

/* A commit may write over TARGET's own files, unless it only shows them dequantised. */
static bool can_lend(void *context, const struct source_file *file)
{
    const struct securing *securing = context;
    const struct lender *lender = lender_of(securing, file);
    return !lender->is_in_mount && (!lender->own || securing->lending.own->is_dequantised);
}

static bool needs_copy(struct securing *securing, size_t position)
{
    const struct tensor *tensor = securing->lending.wanted[position];
    return tensor && !find_own(securing, tensor) &&
           !expr_can_replace_files(tensor->expr, can_lend, securing);
}

static bool make_copies(struct securing *securing)
{
    const struct lending *lending = &securing->lending;
    size_t count = lending->count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += needs_copy(securing, i) ? lending->wanted[i]->size : 0;
    bool ok = true;
    progress_begin("copying into the stage", total);
    for (size_t i = 0; ok && i < count; i++)
        if (needs_copy(securing, i))
            ok = copies_add_tensor(&securing->copies, lending->wanted[i], &securing->offsets[i]);
    progress_end();
    if (!ok || !copies_finish(&securing->copies))
        return false;
    AUTO_BUF struct buf size = {0};
    buf_size(&size, total);
    if (total && buf_ok(&size))
        notice("copied %s of %s into the stage, since no lasting file holds those tensors",
               size.data, lending->other->path);
    return true;
}

static struct expr *borrow(void *context, const struct source_file *file)
{
    struct securing *securing = context;
    struct lender *lender = lender_of(securing, file);
    const struct lending *lending = &securing->lending;
    struct staged_store *store = workspace_staged_files(lending->ws);
    if (lender->borrowed)
        return lender->borrowed;
    /* A link that comes and goes moves the ctime, which the file's mount takes for tampering. */
    bool may_link = !lender->own && !locks_are_taken(file->path);
    lender->borrowed = expr_borrow(store, file, may_link);
    if (!lender->borrowed || borrowed_is_kept(lender->borrowed))
        return lender->borrowed;
    const char *path = arena_strdup(lending->arena, file->path);
    return path && VEC_PUSH(lending->must_stay, path) ? lender->borrowed : NULL;
}

static struct expr *secure_one(struct securing *securing, size_t position)
{
    const struct tensor *tensor = securing->lending.wanted[position];
    const struct tensor *own = find_own(securing, tensor);
    if (own)
        return expr_of_tensor(securing->lending.own, own);
    if (needs_copy(securing, position))
        return copies_bytes(&securing->copies, securing->offsets[position], tensor->size);
    AUTO_EXPR struct expr *bytes = tensor_expr(tensor);
    return bytes ? expr_replace_files(bytes, borrow, securing) : NULL;
}

static bool secure_all(struct securing *securing)
{
    const struct lending *lending = &securing->lending;
    if (!meet_lenders(securing) || !make_copies(securing))
        return false;
    for (size_t i = 0; i < lending->count; i++)
        if (lending->wanted[i] && !(lending->bytes[i] = secure_one(securing, i)))
            return false;
    return true;
}

bool lend_tensors(const struct lending *lending)
{
    size_t shards = lending->other->shards.count;
    AUTO_FREE struct lender *lenders = mem_zeroed(shards, sizeof *lenders);
    AUTO_FREE uint64_t *offsets = mem_zeroed(lending->count, sizeof *offsets);
    if (!lenders || !offsets)
        return false;
    struct securing securing = {*lending, lenders, {{lending->ws}}, offsets};
    bool ok = secure_all(&securing);
    copies_free(&securing.copies);
    for (size_t i = 0; i < shards; i++)
        expr_unref(lenders[i].borrowed);
    return ok;
}

void tell_what_must_stay(const string_list *must_stay)
{
    if (must_stay->count == 1)
        notice("%s must stay as it is until the commit, since the stage could not link to it",
               must_stay->items[0]);
    else if (must_stay->count)
        notice("%s and %zu more must stay as they are until the commit, since the stage could not "
               "link to them",
               must_stay->items[0], must_stay->count - 1);
}

bool lender_check_whole(const struct source *source)
{
    VEC_EACH (fault, &source->faults)
        if (fault->kind == FAULT_DATA_MISSING || fault->kind == FAULT_UNREPRESENTABLE)
            return FAIL(EINVAL, "%s: %s; `stfs check --values` says more", source->path,
                        fault->message);
    return true;
}

struct source *lender_open(const char *path, struct source_options options)
{
    options.verify = true;
    /* Waiting for its writer here could mean waiting for oneself, so the command has done that. */
    AUTO_SOURCE struct source *source = source_open_with(path, options);
    if (!source || !lender_check_whole(source)) {
        error_blame(ERROR_SOURCE);
        return NULL;
    }
    VEC_EACH (line, &source->notices)
        notice("%s", *line);
    return source_ref(source);
}

bool lender_check_current(struct source *other)
{
    if (source_check_current(other))
        return true;
    error_append("try again");
    return FAIL_AS(ERROR_SOURCE);
}
