/* A shell pattern for the OTHERs easily matches TARGET too, or one model under two names. */
#include "base/report.h"
#include "merge/other.h"

struct source_tensor {
    const struct source *source;
    const struct tensor *tensor;
};

static bool lie_in_one_place(struct source_tensor a, struct source_tensor b)
{
    if (!a.source || !b.source || !a.tensor || !b.tensor)
        return false;
    const struct stat *one = &a.source->shards.items[a.tensor->shard].status;
    const struct stat *another = &b.source->shards.items[b.tensor->shard].status;
    return one->st_dev == another->st_dev && one->st_ino == another->st_ino &&
           a.tensor->offset == b.tensor->offset;
}

/* With no `earlier`, whether it is the model that TARGET was before its edits. */
static bool repeats(const struct other *other, const struct other *earlier,
                    const struct merging *merging)
{
    bool has_any = false;
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        struct source_tensor own = {merging->plan.source, merging->plan.tensors.items[i].was};
        if (earlier)
            own = (struct source_tensor){earlier->source, earlier->matches[i]};
        if (!merging->chosen[i] || !own.tensor)
            continue;
        if (!lie_in_one_place(own, (struct source_tensor){other->source, other->matches[i]}))
            return false;
        has_any = true;
    }
    return has_any;
}

static bool is_edited(const struct merging *merging)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (merging->chosen[i] && planned_is_modified(&merging->plan.tensors.items[i]))
            return true;
    return false;
}

bool others_count_once(const struct other *others, struct merging *merging)
{
    struct recipe *recipe = merging->recipe;
    /* Given weights say how much each counts, and a single OTHER was not matched by chance. */
    if (recipe->has_weights || recipe->inputs.count < 2)
        return true;
    for (size_t i = 0; i < recipe->inputs.count; i++) {
        const char *path = recipe->inputs.items[i];
        const char *first = repeats(&others[i], NULL, merging) ? "TARGET" : NULL;
        if (first && is_edited(merging))
            return REFUSE(
                "%s is TARGET itself without its staged edits, and would count twice; leave "
                "it out, or give each OTHER a --weight",
                path);
        first = others[i].source ? first : "TARGET";
        for (size_t j = 0; !first && j < i; j++)
            first = repeats(&others[i], &others[j], merging) ? recipe->inputs.items[j] : NULL;
        if (!first)
            continue;
        recipe_leave_out(recipe, i);
        notice("%s is the same model as %s, so it counts once", path, first);
    }
    return true;
}
