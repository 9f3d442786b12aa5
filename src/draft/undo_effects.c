#include "draft/undo_effects.h"

#include "draft/roles.h"

/* Files go before their folders do, and folders come before their files. */
static int compare_effects(const void *left, const void *right)
{
    const struct effect *a = left, *b = right;
    bool a_goes = a->face.kind == FACE_NONE, b_goes = b->face.kind == FACE_NONE;
    if (a_goes != b_goes)
        return a_goes ? -1 : 1;
    return a_goes ? strcmp(b->path, a->path) : strcmp(a->path, b->path);
}

static bool add_memo(struct change *change, const struct memo *memo)
{
    size_t first = change->effects.count;
    VEC_EACH (entry, &memo->entries)
        change_set(change, entry->path, &entry->face);
    if (!change_ok(change))
        return false;
    qsort(change->effects.items + first, memo->entries.count, sizeof(struct effect),
          compare_effects);
    return true;
}

/* Maps each path to the position of the last effect on it. */
static bool map_effects(const struct change *change, struct map *last)
{
    for (size_t i = change->effects.count; i--;)
        if (change->effects.items[i].type == EFFECT_SET &&
            !map_add(last, change->effects.items[i].path, i, NULL))
            return false;
    return true;
}

/* Few changes have anything in their way, so `known` is made only when it is first needed. */
static bool check_known(const struct change *change, struct map *known, const struct node *node,
                        const char *path)
{
    if (!known->count && !map_effects(change, known))
        return false;
    if (map_get(known, path) != NOT_FOUND)
        return true;
    return FAIL(EINVAL, "%s has been made since, and is in the way; rename or remove it",
                node->name);
}

/* Applying would remove what is in an effect's way, so only what the steps know of may be there. */
static bool check_way(const struct change *change, const struct effect *effect,
                      const struct draft *draft, struct map *known)
{
    AUTO_BUF struct buf path = {0};
    buf_str(&path, effect->path);
    if (!buf_ok(&path))
        return false;
    for (char *slash = path.data; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        const struct node *above = draft_find(draft, path.data);
        bool is_in_way = above && above->face.kind != FACE_FOLDER;
        if (is_in_way && !check_known(change, known, above, path.data))
            return false;
    }
    struct node *top = draft_find(draft, effect->path);
    if (effect->face.kind == FACE_FOLDER || !node_is(top, FACE_FOLDER))
        return true;
    SUBTREE_EACH (node, top) {
        buf_truncate(&path, 0);
        buf_node_path(&path, node);
        if (!buf_ok(&path) || !check_known(change, known, node, path.data))
            return false;
    }
    return true;
}

bool undo_effects(struct change *change, const struct history *history, const struct draft *draft,
                  enum effect_type direction, size_t count)
{
    bool undoing = direction == EFFECT_UNDO;
    const step_list *steps = undoing ? &history->done : &history->undone;
    assert(count <= (undoing ? history_undoable(history) : steps->count));
    change->kind = CHANGE_UNDO_REDO;
    for (size_t i = 1; i <= count; i++) {
        change_mark(change, direction);
        if (!add_memo(change, &steps->items[steps->count - i].memo))
            return false;
    }
    AUTO_MAP struct map known = {0};
    VEC_EACH (effect, &change->effects)
        if (effect->face.kind != FACE_NONE && !check_way(change, effect, draft, &known))
            return false;
    return true;
}

static int compare_pointers(const void *a, const void *b)
{
    return compare_u64((uintptr_t) * (struct expr *const *)a,
                       (uintptr_t) * (struct expr *const *)b);
}

static bool touches_scratch(const struct change *change, const struct draft *draft)
{
    VEC_EACH (effect, &change->effects)
        if (effect->type == EFFECT_SET &&
            path_role(effect->path, draft_naming(draft)) == ROLE_SCRATCH)
            return true;
    return false;
}

bool undo_lost_scratch(const struct change *change, const struct draft *draft, node_list *lost)
{
    if (!touches_scratch(change, draft))
        return true;
    AUTO_MAP struct map last = {0};
    AUTO_FREE struct expr **arriving = mem_zeroed(change->effects.count, sizeof(struct expr *));
    if (!arriving || !map_effects(change, &last))
        return false;
    size_t count = change->effects.count;
    for (size_t i = 0; i < count; i++)
        if (map_get(&last, change->effects.items[i].path) == i)
            arriving[i] = change->effects.items[i].face.bytes;
    qsort(arriving, count, sizeof(struct expr *), compare_pointers);
    for (size_t i = 0; i < count; i++) {
        const char *path = change->effects.items[i].path;
        struct node *node = map_get(&last, path) == i ? draft_find(draft, path) : NULL;
        /* A file without bytes of its own is the source's, under another name. */
        if (!node || !node->face.bytes || node_role(draft, node) != ROLE_SCRATCH)
            continue;
        if (bsearch(&node->face.bytes, arriving, count, sizeof(struct expr *), compare_pointers))
            continue;
        if (!VEC_PUSH(lost, node))
            return false;
    }
    return true;
}
