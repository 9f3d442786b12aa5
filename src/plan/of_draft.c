/* Reading a copy of the tree into a plan. */
#include "format/source_tensor.h"
#include "plan/internal.h"

typedef VEC(struct claim) claim_list;

static bool take_bytes(struct plan *plan, struct planned *tensor, const struct face *data)
{
    if (!data->bytes && data->nature == NATURE_TENSOR) {
        tensor->unedited = face_origin(data, plan->source);
        return true;
    }
    if (data->bytes && (tensor->unedited = expr_as_tensor(data->bytes, plan->source)))
        return true;
    tensor->bytes = face_expr(data, plan->source);
    return tensor->bytes;
}

static bool add_tensor(struct plan *plan, const struct slot *slot, claim_list *claims)
{
    struct description found;
    uint32_t problem = NOT_FOUND, twin;
    if (!slot_describe(slot, plan->source, &found, &plan->arena)) {
        problem = (uint32_t)plan->problems.count;
        if (!found.culprit || !plan_blame(plan, found.culprit))
            return false;
    }
    if (!found.name)
        return true;
    if (!VEC_RESERVE(&plan->tensors, 1) || !VEC_RESERVE(claims, 1) ||
        !map_add(&plan->by_name, found.name, plan->tensors.count, &twin))
        return false;
    if (twin != NOT_FOUND) {
        error_set(EINVAL, "two files name the tensor \"%s\"; remove or rename one", found.name);
        return plan_blame(plan, slot->path);
    }

    struct planned *tensor = &plan->tensors.items[plan->tensors.count++];
    *tensor = (struct planned){found.name, slot->path, found.spec, found.size, .problem = problem};
    uint32_t origin = slot->data.nature == NATURE_TENSOR ? slot->data.origin : NO_ORIGIN;
    claims->items[claims->count++] = (struct claim){found.name, origin};
    const char *notes = face_detail(&slot->data).note;
    if (notes && !(tensor->notes = arena_strdup(&plan->arena, notes)))
        return false;
    return take_bytes(plan, tensor, &slot->data);
}

static bool match_with_source(struct plan *plan, const claim_list *claims)
{
    const struct source *source = plan->source;
    AUTO_FREE bool *present = mem_zeroed(source->model.tensors.count, sizeof *present);
    if (!present || !claims_settle(claims->items, claims->count, source))
        return false;
    for (size_t i = 0; i < claims->count; i++) {
        uint32_t identity = claims->items[i].identity;
        if (identity == NO_ORIGIN)
            continue;
        plan->tensors.items[i].was = &source->model.tensors.items[identity];
        present[identity] = true;
    }
    VEC_EACH (tensor, &source->model.tensors)
        if (!present[source_position(source, tensor)] && !VEC_PUSH(&plan->removed, tensor->name))
            return false;
    return true;
}

static bool add_tensors(struct plan *plan, struct tree_copy *copy)
{
    AUTO_VEC claim_list claims = {0};
    VEC_EACH (slot, &copy->slots) {
        if (!add_tensor(plan, slot, &claims))
            return false;
        /* Each edited NAME.json is closed before the next is opened. */
        slot_release(slot);
    }
    return match_with_source(plan, &claims);
}

static bool check_room_for(struct plan *plan, const struct draft *draft, const char *name)
{
    return draft_check_room(draft, name) || plan_blame(plan, ".");
}

/* After a commit, every tensor and tie gets its usual path, which a scratch file must not be in. */
static bool check_room(struct plan *plan, struct draft *draft)
{
    bool ok = true;
    lock_shared(&draft->guard);
    VEC_EACH (tensor, &plan->tensors)
        ok = ok && check_room_for(plan, draft, tensor->name);
    VEC_EACH (pair, &plan->metadata.pairs)
        if (plan_find(plan, pair->value))
            ok = ok && check_room_for(plan, draft, pair->key);
    lock_leave(&draft->guard);
    return ok;
}

bool plan_build(struct plan *plan, struct draft *draft)
{
    CLEANUP(tree_copy_free) struct tree_copy copy;
    *plan = (struct plan){0};
    if (!tree_copy_take(&copy, plan, draft) || !add_tensors(plan, &copy) ||
        !plan_metadata(plan, &copy))
        return false;
    return !copy.has_folders || check_room(plan, draft);
}
