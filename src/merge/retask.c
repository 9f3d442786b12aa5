#include "merge/retask.h"

#include "arch/tasks.h"
#include "base/report.h"

static void drop_old_head(struct merging *merging)
{
    const char *example = NULL;
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        bool is_alias = i == merging->tie.alias;
        if (!name_predicts_tokens(merging->named[i].name) || (merging->chosen[i] && !is_alias))
            continue;
        merging->outcomes[i].is_dropped = true;
        merging->chosen[i] = false;
        merging->tie.is_parted &= !is_alias;
        example = example || i >= merging->stored_count ? example : merging->named[i].name;
    }
    if (example)
        notice("the merge removes the head that predicted tokens, such as \"%s\"", example);
}

/* transformers 4 takes a file without that prefix for the bare model, and then loads no head. */
static bool find_prefix(struct merging *merging, const struct patch *patch)
{
    const char *dot = strchr(patch->name, '.');
    if (!dot || !str_eq(dot + 1, merging->named[patch->position].name))
        return true;
    const char *prefix = arena_copy(&merging->arena, patch->name, (size_t)(dot + 1 - patch->name));
    if (!prefix)
        return false;
    for (size_t i = 0; i < merging->stored_count; i++)
        if (starts_with(merging->named[i].name, prefix))
            return true;
    merging->prefix = prefix;
    notice("TARGET's tensors get the prefix \"%s\", which they have beside a head", prefix);
    return true;
}

bool retask(struct merging *merging, const struct adapter *adapter)
{
    /* Either side of a tie may be the one that is stored. */
    if (merging->plan.ties.pairs.count)
        return true;
    drop_old_head(merging);
    VEC_EACH (patch, &adapter->patches)
        if (patch->kind == PATCH_LOW_RANK)
            return find_prefix(merging, patch);
    return true;
}
