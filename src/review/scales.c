/* Edits that part a quantised weight from its scales. Whatever the user wrote is taken as meant. */
#include "review/scales.h"

#include "quant/dequantise.h"
#include "review/rules.h"

#define OR_DEQUANTISE ", or edit the dense model with -o dequantize"

static bool warn(const struct scaling *scaling, const struct named_spec *subject, const char *harm,
                 const char *other, const char *mend)
{
    const struct planned *tensor = member_of(scaling, subject)->tensor;
    return plan_warn(&scaling->review->plan, WARNING_SCALES, tensor->path,
                     "\"%.300s\" %s \"%.300s\"; %s" OR_DEQUANTISE, subject->name, harm, other,
                     mend);
}

static bool warn_of_cast(const struct scaling *scaling, const struct named_spec *subject)
{
    const struct named_spec *origin = member_of(scaling, subject)->origin;
    const char *mend = "undo the cast and leave such tensors out of it";
    if (origin->weight)
        return warn(scaling, subject, "is a scale, and its cast can change every value of",
                    origin->weight->name, mend);
    return warn(scaling, subject, "is quantised, and was cast without applying",
                origin->scales->name, mend);
}

static bool check_scale(const struct scaling *scaling, const struct named_spec *scale)
{
    const struct plan *plan = &scaling->review->plan;
    const char *old_weight = member_of(scaling, scale)->origin->weight->name;
    if (!scale->weight) {
        /* A cast can hide that a weight is one, and has its own warning. */
        const struct planned *weight = plan_find(plan, old_weight);
        if (weight && scaling->members[weight - plan->tensors.items].lineage.is_cast)
            return true;
        return warn(scaling, scale, "has been parted from its quantised weight, which was",
                    old_weight, "move, copy or remove a weight together with its scales");
    }
    const struct member *weight = member_of(scaling, scale->weight);
    if (!weight->lineage.from || weight->origin->scales)
        return true;
    return warn(scaling, scale, "is a scale, but it now stands beside the dense values of",
                weight->origin->name, "remove the scales of a weight that you replace");
}

/* By its place in the group, or else under the name that another maker has for it. */
static const struct named_spec *find_successor(const struct scaling *scaling,
                                               const struct named_spec *weight,
                                               const struct named_spec *old_scale)
{
    const struct named_spec *renamed = NULL;
    for (const struct named_spec *scale = weight->scales; scale; scale = scale->next) {
        if (str_eq(scale->ending, old_scale->ending))
            return scale;
        const struct named_spec *origin = member_of(scaling, scale)->origin;
        if (origin && origin->weight && scale->use == old_scale->use &&
            str_eq(origin->ending, old_scale->ending))
            renamed = scale;
    }
    return renamed;
}

/* A scale that the weight never had, as when it takes the place of one with zeros. */
static const struct named_spec *find_stranger(const struct scaling *scaling,
                                              const struct named_spec *weight)
{
    const struct named_spec *origin = member_of(scaling, weight)->origin;
    for (const struct named_spec *scale = weight->scales; scale; scale = scale->next) {
        const struct member *member = member_of(scaling, scale);
        bool is_known = scale->use != SCALE_GRID || member->is_old_tie ||
                        member->lineage.is_written || !member->origin->weight;
        for (const struct named_spec *old = origin->scales; old && !is_known; old = old->next)
            is_known = str_eq(old->ending, member->origin->ending);
        if (!is_known)
            return scale;
    }
    return NULL;
}

static bool check_weight(struct scaling *scaling, const struct named_spec *weight)
{
    const struct member *member = member_of(scaling, weight);
    bool was_made_dense = !member->lineage.from && is_dense_dtype(weight->spec->dtype) &&
                          !spec_equal(weight->spec, member->origin->spec);
    for (const struct named_spec *old = member->origin->scales; old; old = old->next) {
        const struct named_spec *scale = find_successor(scaling, weight, old);
        bool fits;
        if (old->use == SCALE_ACTIVATIONS || (!scale && was_made_dense))
            continue;
        if (!scale)
            return warn(scaling, weight, "is quantised, and has been parted from", old->name,
                        "move, copy or remove a weight together with its scales");
        if (member_of(scaling, scale)->lineage.is_cast)
            continue;
        if (!scales_fit(scaling, (struct scaled_pair){member, member_of(scaling, scale), old},
                        &fits))
            return false;
        if (!fits)
            return warn(scaling, weight, "is quantised, and no longer goes with the scales in",
                        scale->name, "make the same edit to a weight and to its scales");
    }
    const struct named_spec *stranger =
        member->lineage.from ? find_stranger(scaling, weight) : NULL;
    return !stranger || warn(scaling, weight, "was quantised without the scales in", stranger->name,
                             "remove those");
}

static bool check_member(struct scaling *scaling, const struct named_spec *after)
{
    const struct member *member = member_of(scaling, after);
    const struct named_spec *origin = member->origin;
    if (!origin || origin->role == QUANTISED_NOT || member->is_old_tie ||
        member->lineage.is_recoded)
        return true;
    if (member->lineage.is_cast)
        return warn_of_cast(scaling, after);
    return (!origin->weight || check_scale(scaling, after)) &&
           (!origin->scales || check_weight(scaling, after));
}

static void add_member(struct scaling *scaling, const char *name, struct member member)
{
    scaling->after[scaling->count] = (struct named_spec){name, member.tensor->spec};
    scaling->members[scaling->count++] = member;
    scaling->rearranged += member.lineage.is_rearranged;
}

static bool list_members(struct scaling *scaling)
{
    const struct plan *plan = &scaling->review->plan;
    size_t most = plan->tensors.count + plan->ties.pairs.count;
    AUTO_LINEAGES struct lineages lineages = {0};
    scaling->after = mem_zeroed(most, sizeof *scaling->after);
    scaling->members = mem_zeroed(most, sizeof *scaling->members);
    if (!scaling->after || !scaling->members || !lineages_trace(&lineages, plan))
        return false;
    VEC_EACH (tensor, &plan->tensors) {
        struct member member = {tensor, lineages.of[tensor - plan->tensors.items]};
        const struct tensor *origin = member.lineage.from ? member.lineage.from : tensor->was;
        member.origin = origin ? &scaling->before[source_position(plan->source, origin)] : NULL;
        add_member(scaling, tensor->name, member);
    }
    VEC_EACH (tie, &plan->ties.pairs) {
        const struct planned *tensor = plan_find(plan, tie->value);
        if (!tensor)
            continue;
        struct member member = scaling->members[tensor - plan->tensors.items];
        const char *was_tied_to = metadata_get(&plan->source->model.metadata, tie->key);
        member.is_old_tie = was_tied_to && tensor->was && str_eq(was_tied_to, tensor->was->name);
        add_member(scaling, tie->key, member);
    }
    return quantised_find_roles(scaling->after, scaling->count);
}

static bool check_all(struct scaling *scaling)
{
    const struct source *source = scaling->review->plan.source;
    bool has_scales = false;
    if (!(scaling->before = quantised_roles_of(&source->model)))
        return false;
    for (size_t i = 0; i < source->model.tensors.count; i++)
        has_scales |= scaling->before[i].role != QUANTISED_NOT;
    if (!has_scales)
        return true;
    if (!list_members(scaling))
        return false;
    for (size_t i = 0; i < scaling->count; i++)
        if (!check_member(scaling, &scaling->after[i]))
            return false;
    return scales_check_settings(scaling);
}

bool review_scales(struct review *review)
{
    struct scaling scaling = {review};
    if (!plan_changes_tensors(&review->plan) && !review->plan.metadata_changed)
        return true;
    bool ok = check_all(&scaling);
    free(scaling.before);
    free(scaling.after);
    free(scaling.members);
    free(scaling.by_place.items);
    return ok;
}
