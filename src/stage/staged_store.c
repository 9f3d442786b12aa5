/* Which staged files the stage still needs, and how much of that is only for the history. */

#include "stage/staged_file.h"

static void place(struct staged_file *staged)
{
    struct staged_store *store = staged->store;
    staged->placed = true;
    staged->next = store->placed;
    if (store->placed)
        store->placed->previous = staged;
    store->placed = staged_ref(staged);
}

static void recount(struct staged_file *staged)
{
    bool superseded = staged->uses[USE_KEPT] && !staged->uses[USE_SHOWN];
    if (superseded && staged->counted)
        return;
    staged->store->superseded -= staged->counted;
    staged->counted = superseded ? staged_usage(staged) : 0;
    staged->store->superseded += staged->counted;
}

static bool is_unused(const struct staged_file *staged)
{
    return !staged->uses[USE_SHOWN] && !staged->uses[USE_KEPT];
}

void staged_add_use(struct staged_file *staged, enum staged_use use)
{
    assert(!staged->dropped);
    if (!staged->placed)
        place(staged);
    staged->uses[use]++;
    recount(staged);
}

void staged_remove_use(struct staged_file *staged, enum staged_use use)
{
    assert(staged->placed && staged->uses[use] > 0);
    staged->uses[use]--;
    recount(staged);
    /* The same change may use it again, so it is dropped only once that is over. */
    if (is_unused(staged) && !staged->listed_unused) {
        staged->listed_unused = true;
        staged->next_unused = staged->store->unused;
        staged->store->unused = staged;
    }
}

bool staged_check_usable(const struct staged_file *staged)
{
    if (staged->placed || (!staged->dropped && staged->id > staged->store->last_swept_id))
        return true;
    return FAIL(ESTALE, "the file has been replaced");
}

/* Takes the next unused staged file off both lists. The caller gets the list's reference. */
static struct staged_file *drop_next(struct staged_store *store)
{
    struct staged_file *staged;
    do {
        if (!(staged = store->unused))
            return NULL;
        store->unused = staged->next_unused;
        staged->listed_unused = false;
    } while (!is_unused(staged));

    if (staged->previous)
        staged->previous->next = staged->next;
    else
        store->placed = staged->next;
    if (staged->next)
        staged->next->previous = staged->previous;
    staged->placed = false;

    /* Its holders need the file open before the name goes. If that fails, their reads do. */
    struct file ignored;
    staged_hold(staged);
    if (staged->holders > 1 || staged->pins)
        (void)!staged_open(staged, &ignored);
    staged->dropped = true;
    staged_release(staged);
    return staged;
}

void staged_collect(struct staged_store *store)
{
    struct error kept = *last_error();
    for (struct staged_file *staged; (staged = drop_next(store));) {
        /* Safe bytes may go only once the record that replaced them is safe too. */
        bool may_go = staged->path && (!staged->journal.ever_synced || stage_sync(store->stage));
        /* A failure only leaves the file for the next sweep. */
        if (may_go)
            (void)!io_remove(staged->path);
        staged_unref(staged);
    }
    *last_error() = kept;
}

void staged_forget_unused(struct staged_store *store)
{
    for (struct staged_file *staged; (staged = drop_next(store));)
        staged_unref(staged);
    store->last_swept_id = store->last_id;
}

typedef VEC(uint64_t) id_list;

static int compare_ids(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_listed(void *context, uint64_t id)
{
    const id_list *ids = context;
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof id, compare_ids);
}

bool staged_sweep(struct staged_store *store)
{
    AUTO_VEC id_list ids = {0};
    staged_forget_unused(store);
    for (const struct staged_file *staged = store->placed; staged; staged = staged->next)
        if (!VEC_PUSH(&ids, staged->id))
            return false;
    VEC_SORT(&ids, compare_ids);
    return stage_sweep(store->stage, is_listed, &ids);
}
