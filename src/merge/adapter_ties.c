/* An adapter wraps one module, and leaves any other that shares its weight as it was. */
#include "arch/names.h"
#include "merge/fitting.h"
#include "merge/head.h"

static struct patch *patch_at(const struct adapter *adapter, uint32_t position,
                              enum patch_kind kind)
{
    VEC_EACH (patch, &adapter->patches)
        if (patch->position == position && patch->kind == kind)
            return patch;
    return NULL;
}

/* A saved weight of the base itself is loaded into the memory that both names share. */
static bool share_saved(struct adapter *adapter, uint32_t from, uint32_t to, enum patch_kind kind)
{
    const struct patch *saved = patch_at(adapter, from, kind);
    if (!saved || !saved->is_shared || patch_at(adapter, to, kind))
        return true;
    struct patch copy = *saved;
    copy.position = to;
    return VEC_PUSH(&adapter->patches, copy);
}

static bool change_alike(const struct adapter *adapter, const struct patch *a,
                         const struct patch *b)
{
    if (!a || !b)
        return a == b;
    if (a->kind != PATCH_LOW_RANK)
        return a->is_shared && b->is_shared;
    /* With ensure_weight_tying, the head's factors are the embedding's, transposed. */
    const struct lora_settings *settings = adapter_config_find(&adapter->config, a->module);
    return settings && settings->keeps_ties && !a->parts[PART_MAGNITUDE] && a->rank == b->rank;
}

/* The model adds the bias by its head's name, so what the adapter has under that name counts. */
static void settle_bias(struct adapter *adapter, const struct head_tie *tie)
{
    bool has_alias = patch_at(adapter, tie->bias_alias, PATCH_REPLACE);
    size_t kept = 0;
    VEC_EACH (patch, &adapter->patches) {
        if (has_alias && patch->position == tie->bias && patch->kind == PATCH_REPLACE)
            continue;
        if (patch->position == tie->bias_alias)
            patch->position = tie->bias;
        adapter->patches.items[kept++] = *patch;
    }
    adapter->patches.count = kept;
}

static bool settle_head(struct adapter *adapter, struct head_tie *tie)
{
    settle_bias(adapter, tie);
    for (enum patch_kind kind = PATCH_REPLACE; kind <= PATCH_TOKENS; kind++)
        if (!share_saved(adapter, tie->stored, tie->alias, kind) ||
            !share_saved(adapter, tie->alias, tie->stored, kind))
            return false;
    for (enum patch_kind kind = 0; kind < PATCH_KINDS; kind++)
        tie->is_parted |= !change_alike(adapter, patch_at(adapter, tie->stored, kind),
                                        patch_at(adapter, tie->alias, kind));
    if (tie->is_parted || tie->alias_is_stored)
        return true;
    size_t kept = 0;
    VEC_EACH (patch, &adapter->patches)
        if (patch->position != tie->alias)
            adapter->patches.items[kept++] = *patch;
    adapter->patches.count = kept;
    return true;
}

static bool warn_of_other_ties(const struct adapter *adapter, struct merging *merging)
{
    const struct plan *plan = &merging->plan;
    AUTO_FREE const char **aliases = mem_zeroed(plan->tensors.count, sizeof(const char *));
    if (!aliases)
        return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!plan_find(plan, tie->key))
            aliases[map_get(&plan->by_name, tie->value)] = tie->key;
    VEC_EACH (patch, &adapter->patches) {
        const char *alias = aliases[patch->position];
        if (patch->is_shared || (!alias && !head_is_tied_for_good(merging, patch->position)))
            continue;
        if (!merging_warn(merging, patch->position, WARNING_CONFIG,
                          "\"%s\" is tied to %s, so the adapter changes both, which it did not in "
                          "training, and stfs cannot untie this model; undo the merge, and untie "
                          "it first or leave that tensor out with --except",
                          merging->named[patch->position].name, alias ? alias : "another layer"))
            return false;
    }
    return true;
}

static bool warn_of_scaled_head(const struct adapter *adapter, struct merging *merging)
{
    VEC_EACH (patch, &adapter->patches)
        if (merging->tie_config.has_scaled_head && name_is(patch->name, IS_HEAD))
            return merging_warn(
                merging, patch->position, WARNING_ADAPTER,
                "an earlier merge has rescaled \"%s\" to untie it; accept this if the adapter "
                "was trained after that, or else join the two with `stfs lora` "
                "and merge them as one",
                merging->named[patch->position].name);
    return true;
}

bool fit_adapter_to_ties(struct adapter *adapter, struct merging *merging)
{
    if (merging->tie.stored != NOT_FOUND && !settle_head(adapter, &merging->tie))
        return false;
    return warn_of_other_ties(adapter, merging) && warn_of_scaled_head(adapter, merging);
}
