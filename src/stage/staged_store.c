/* Which layers the stage still needs, and how much of that is only for the history. */
#include <assert.h>

#include "stage/staged_file.h"

static void place(struct layer *layer)
{
    struct layer_store *store = layer->store;
    layer->placed = true;
    layer->next = store->placed;
    if (store->placed)
        store->placed->previous = layer;
    store->placed = layer_ref(layer);
}

static void recount(struct layer *layer)
{
    bool superseded = layer->uses[USE_KEPT] && !layer->uses[USE_SHOWN];
    if (superseded && layer->counted)
        return;
    layer->store->superseded -= layer->counted;
    layer->counted = superseded ? layer_usage(layer) : 0;
    layer->store->superseded += layer->counted;
}

static bool is_unused(const struct layer *layer)
{
    return !layer->uses[USE_SHOWN] && !layer->uses[USE_KEPT];
}

void layer_add_use(struct layer *layer, enum layer_use use)
{
    assert(!layer->dropped);
    if (!layer->placed)
        place(layer);
    layer->uses[use]++;
    recount(layer);
}

void layer_remove_use(struct layer *layer, enum layer_use use)
{
    assert(layer->placed && layer->uses[use] > 0);
    layer->uses[use]--;
    recount(layer);
    /* The same change may use it again, so it is dropped only once that is over. */
    if (is_unused(layer) && !layer->listed_unused) {
        layer->listed_unused = true;
        layer->next_unused = layer->store->unused;
        layer->store->unused = layer;
    }
}

bool layer_check_usable(const struct layer *layer)
{
    if (layer->placed || (!layer->dropped && layer->id > layer->store->last_swept_id))
        return true;
    return FAIL(ESTALE, "the file has been replaced");
}

/* Takes the next unused layer off both lists. The caller gets the list's reference. */
static struct layer *drop_next(struct layer_store *store)
{
    struct layer *layer;
    do {
        if (!(layer = store->unused))
            return NULL;
        store->unused = layer->next_unused;
        layer->listed_unused = false;
    } while (!is_unused(layer));

    if (layer->previous)
        layer->previous->next = layer->next;
    else
        store->placed = layer->next;
    if (layer->next)
        layer->next->previous = layer->previous;
    layer->placed = false;

    /* Its holders need the file open before the name goes. If that fails, their reads do. */
    struct file ignored;
    layer_hold(layer);
    if (layer->holders > 1 || layer->pins)
        (void)!layer_file(layer, &ignored);
    layer->dropped = true;
    layer_release(layer);
    return layer;
}

void layers_collect(struct layer_store *store)
{
    struct error kept = *last_error();
    for (struct layer *layer; (layer = drop_next(store));) {
        /* Safe bytes may go only once the record that replaced them is safe too. */
        bool may_go = layer->path && (!layer->journal.ever_synced || stage_sync(store->stage));
        /* A failure only leaves the file for the next sweep. */
        if (may_go)
            (void)!io_remove(layer->path);
        layer_unref(layer);
    }
    *last_error() = kept;
}

void layers_forget_unused(struct layer_store *store)
{
    for (struct layer *layer; (layer = drop_next(store));)
        layer_unref(layer);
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

bool layers_sweep(struct layer_store *store)
{
    id_list ids = {0};
    bool ok = true;
    layers_forget_unused(store);
    for (const struct layer *layer = store->placed; ok && layer; layer = layer->next)
        ok = VEC_PUSH(&ids, layer->id);
    VEC_SORT(&ids, compare_ids);
    if (ok)
        ok = stage_sweep(store->stage, is_listed, &ids);
    free(ids.items);
    return ok;
}
