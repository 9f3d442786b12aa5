#include "edit/rework.h"

#include "draft/mirror.h"
#include "draft/shuffle.h"

void rework_free(struct rework *rework)
{
    VEC_EACH (value, &rework->values)
        expr_unref(value->bytes);
    free(rework->values.items);
    free(rework->leaving.items);
    map_free(&rework->by_old_name);
    map_free(&rework->by_new_name);
    metadata_free(&rework->ties);
    arena_free(&rework->arena);
}

static struct pair *find_leaving(const struct rework *rework, const char *name)
{
    uint32_t position = map_get(&rework->by_old_name, name);
    return position == NOT_FOUND ? NULL : &rework->leaving.items[position];
}

static bool is_tie(const struct rework *rework, const char *name)
{
    return metadata_get(&rework->plan->ties, name);
}

static bool is_taken(const struct rework *rework, const char *name)
{
    return plan_find(rework->plan, name) || is_tie(rework, name);
}

/* Returns a copy of the name. */
static const char *claim_name(struct rework *rework, const char *name)
{
    const char *copy = arena_strdup(&rework->arena, name);
    uint32_t twin;
    if (!copy || !map_add(&rework->by_new_name, copy, 0, &twin))
        return NULL;
    if (twin == NOT_FOUND)
        return copy;
    error_set(EINVAL, "two tensors would be named \"%.200s\"", name);
    error_blame(ERROR_REQUEST);
    return NULL;
}

static bool add_leaving(struct rework *rework, const char *from, const char *to)
{
    assert(is_taken(rework, from));
    if (find_leaving(rework, from))
        return true;
    struct pair pair = {arena_strdup(&rework->arena, from), to ? claim_name(rework, to) : NULL};
    return pair.key && (pair.value || !to) && VEC_PUSH(&rework->leaving, pair) &&
           map_add(&rework->by_old_name, pair.key, rework->leaving.count - 1, NULL);
}

bool rework_remove(struct rework *rework, const char *name)
{
    return add_leaving(rework, name, NULL);
}

bool rework_move(struct rework *rework, const char *from, const char *to)
{
    return add_leaving(rework, from, to);
}

bool rework_put(struct rework *rework, struct tensor_value value)
{
    if (value.notes && !(value.notes = arena_strdup(&rework->arena, value.notes)))
        return false;
    if (!(value.name = claim_name(rework, value.name)) ||
        !(value.spec = spec_copy(value.spec, &rework->arena)) || !VEC_PUSH(&rework->values, value))
        return false;
    return expr_ref(value.bytes);
}

bool rework_tie(struct rework *rework, const char *name, const char *tensor)
{
    return (name = claim_name(rework, name)) && (tensor = arena_strdup(&rework->arena, tensor)) &&
           metadata_set(&rework->ties, name, tensor);
}

static bool remove_replaced(struct rework *rework)
{
    VEC_EACH (tie, &rework->ties.pairs)
        if (is_taken(rework, tie->key) && !rework_remove(rework, tie->key))
            return false;
    VEC_EACH (value, &rework->values)
        if (is_tie(rework, value->name) && !rework_remove(rework, value->name))
            return false;
    return true;
}

/* Such a tie is text in a file that the user is editing, which stfs must not write behind them. */
static bool check_typed_ties(struct rework *rework)
{
    if (!ties_read_typed(rework->typed, rework->draft))
        return false;
    VEC_EACH (entry, &rework->typed->by_value) {
        bool ties = is_tie(rework, entry->key) ||
                    (plan_find(rework->plan, entry->value) && !plan_find(rework->plan, entry->key));
        bool is_touched = find_leaving(rework, entry->key) || find_leaving(rework, entry->value) ||
                          map_get(&rework->by_new_name, entry->key) != NOT_FOUND;
        if (ties && is_touched)
            return REFUSE("the tie \"%.200s\" has been typed into " METADATA_FILE
                          "; commit first, or remove it there",
                          entry->key);
    }
    return true;
}

/* The tie's symlink goes. It comes back as a new one, or as the tensor if that is removed. */
static bool remake_tie(struct rework *rework, const struct pair *tie)
{
    const struct pair *own = find_leaving(rework, tie->key);
    const char *name = own ? own->value : tie->key;
    if (!rework_remove(rework, tie->key))
        return false;
    find_leaving(rework, tie->key)->value = NULL;
    struct pair *tensor = find_leaving(rework, tie->value);
    if (!name)
        return true;
    if (!tensor || tensor->value)
        return metadata_set(&rework->ties, name, tensor ? tensor->value : tie->value);
    tensor->value = name;
    return true;
}

/* One symlink may lead through another, so all ties of a tensor are made anew if any is. */
static bool remake_ties(struct rework *rework)
{
    AUTO_MAP struct map touched = {0};
    VEC_EACH (tie, &rework->plan->ties.pairs)
        if ((find_leaving(rework, tie->key) || find_leaving(rework, tie->value)) &&
            !map_add(&touched, tie->value, 0, NULL))
            return false;
    VEC_EACH (tie, &rework->plan->ties.pairs)
        if (map_get(&touched, tie->value) != NOT_FOUND && !remake_tie(rework, tie))
            return false;
    return true;
}

static bool check_free(const struct rework *rework, const char *name)
{
    if (is_taken(rework, name) && !find_leaving(rework, name))
        return REFUSE("\"%.200s\" exists already", name);
    return draft_check_room(rework->draft, name) || FAIL_AS(ERROR_REQUEST);
}

static bool shuffle_one(const struct rework *rework, struct shuffle *shuffle,
                        const struct metadata *tie_paths, struct pair move)
{
    const struct planned *tensor = plan_find(rework->plan, move.key);
    if (!move.value)
        return shuffle_add_removal(shuffle,
                                   tensor ? tensor->path : metadata_get(tie_paths, move.key));
    if (!check_free(rework, move.value) || !plan_check_sound(rework->plan, tensor))
        return false;
    if (name_needs_stand_in(move.key) || name_needs_stand_in(move.value))
        return shuffle_add_stand_in(shuffle, tensor->path, move.value, tensor->spec, tensor->size);
    return shuffle_add_pair(shuffle, tensor->path, move.value);
}

static bool shuffle_all(struct rework *rework, struct change *change)
{
    CLEANUP(shuffle_free) struct shuffle shuffle = {rework->draft};
    CLEANUP(metadata_free) struct metadata tie_paths = {0};
    if (!ties_find_paths(&tie_paths, rework->draft, &rework->arena))
        return false;
    VEC_EACH (move, &rework->leaving)
        if (!shuffle_one(rework, &shuffle, &tie_paths, *move))
            return false;
    return shuffle_effects(&shuffle, change) || FAIL_AS(ERROR_REQUEST);
}

static const struct planned *find_staying(const struct rework *rework, const char *name)
{
    return find_leaving(rework, name) ? NULL : plan_find(rework->plan, name);
}

static const char *path_after(struct rework *rework, const char *name)
{
    const struct planned *tensor = find_staying(rework, name);
    return tensor ? tensor->path
                  : usual_path(name, draft_naming(rework->draft), DATA_SUFFIX, &rework->arena);
}

static bool put_value(struct rework *rework, struct change *change, struct tensor_value value)
{
    const char *path = path_after(rework, value.name);
    if (!path)
        return false;
    if (find_staying(rework, value.name))
        return edit_set_tensor(change, rework->draft, path, value, false);
    return check_free(rework, value.name) && edit_add_tensor(change, path, value);
}

static bool put_tie(struct rework *rework, struct change *change, struct pair tie)
{
    const struct plan *plan = rework->plan;
    bool key_is_taken = metadata_get(&plan->metadata, tie.key) && !is_tie(rework, tie.key);
    if (key_is_taken || !tie_is_possible(plan->source, &plan->metadata, tie.key) ||
        component_of(plan->source, tie.key) != component_of(plan->source, tie.value))
        return REFUSE("\"%.200s\" cannot be a tie to \"%.200s\"%s", tie.key, tie.value,
                      key_is_taken ? ", since it is a key of the metadata" : "");
    const char *path = path_after(rework, tie.key), *target = path_after(rework, tie.value);
    return path && target && check_free(rework, tie.key) && ties_add(change, path, target);
}

bool rework_effects(struct rework *rework, struct change *change)
{
    if (!rework->leaving.count && !rework->by_new_name.count)
        return true;
    if (!remove_replaced(rework) || !check_typed_ties(rework) || !remake_ties(rework) ||
        !shuffle_all(rework, change))
        return false;
    VEC_EACH (value, &rework->values)
        if (!put_value(rework, change, *value))
            return false;
    VEC_EACH (tie, &rework->ties.pairs)
        if (!put_tie(rework, change, *tie))
            return false;
    return change_ok(change);
}
