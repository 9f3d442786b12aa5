#include "family/members.h"

#include <stdio.h>

#include "arch/patterns.h"
#include "family/elementary.h"

static bool visit_rule(struct member member, member_visitor *visit, void *context)
{
    enum hparam condition = member.rule->only_if;
    if (condition && !member_is_head(&member) &&
        !hparam_in_layer(member.hp, condition, member.layer)) {
        member.is_needless = (condition == HP_HAS_KEYS || condition == HP_HAS_VALUES) &&
                             !hparam_in_layer(member.hp, HP_HAS_KEYS, member.layer);
        if (!member.is_needless)
            return true;
    }
    if (member.is_in_layer)
        snprintf(member.gguf, sizeof member.gguf, "blk.%zu.%s", member.layer, member.rule->gguf);
    else
        snprintf(member.gguf, sizeof member.gguf, "%s", member.rule->gguf);
    return visit(context, &member);
}

bool members_visit(const struct hparams *hp, member_visitor *visit, void *context)
{
    RULE_EACH (rule, hp->family->top)
        if (!visit_rule((struct member){hp, rule}, visit, context))
            return false;
    for (size_t layer = 0; layer < hparam(hp, HP_LAYERS); layer++)
        RULE_EACH (rule, hp->family->layer)
            if (!visit_rule((struct member){hp, rule, layer, true}, visit, context))
                return false;
    return true;
}

struct member_name member_name(const struct member *member, const char *prefix, const char *own,
                               const uint64_t *expert)
{
    struct member_name name;
    char layer[48] = "", number[24] = "";
    const char *star = expert ? strchrnul(own, '*') : own + strlen(own);
    if (member_is_head(member))
        prefix = starts_with(prefix, "language_model.") ? "language_model." : "";
    if (member->is_in_layer)
        snprintf(layer, sizeof layer, "%s%zu.", member->hp->family->stack, member->layer);
    if (expert && *star)
        snprintf(number, sizeof number, "%" PRIu64, *expert);
    snprintf(name.text, sizeof name.text, "%s%s%.*s%s%s", prefix, layer, (int)(star - own), own,
             number, *star ? star + 1 : "");
    return name;
}

const char *members_find_prefix(const struct hparams *hp, const struct model *model, size_t skipped)
{
    static const char *const prefixes[] = {
        "model.", "model.language_model.", "language_model.model.", "transformer.", "bert.", ""};
    VEC_EACH (tensor, &model->tensors) {
        const char *name = tensor->name + strnlen(tensor->name, skipped);
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (starts_with(name, prefixes[i]) &&
                starts_with(name + strlen(prefixes[i]), hp->family->stack))
                return prefixes[i];
    }
    return hp->family->prefix;
}

bool name_is_of_other_part(const char *name)
{
    if (starts_with(name, "model.") || starts_with(name, "bert."))
        name = strchr(name, '.') + 1;
    return matches_any("vision_tower.* multi_modal_projector.* visual.* audio_tower.* "
                       "embed_vision.* embed_audio.* mtp.* pooler.* cls.*",
                       name);
}

struct operand member_shape(const struct member *member)
{
    struct operand shape = {0};
    const enum hparam *axes = member->rule->shape;
    for (; shape.rank < COUNT_OF(member->rule->shape) && axes[shape.rank]; shape.rank++)
        shape.shape[shape.rank] = hparam_in_layer(member->hp, axes[shape.rank], member->layer);
    return shape;
}

bool operand_check_shape(const struct operand *operand, const struct operand *shape,
                         const char *name)
{
    struct spec is = operand_spec(operand), should = {is.dtype, shape->shape, shape->rank};
    return spec_same_shape(&is, &should) ||
           FAIL(EINVAL, "%.300s is %s, but the model's settings make it %s", name,
                spec_label(&is).text, spec_label(&should).text);
}

static double add(double x, double amount)
{
    return x + amount;
}

static double minus_exp(double x, double unused)
{
    return -portable(OP_EXP, x);
}

static double log_of_minus(double x, double unused)
{
    return portable(OP_LOG, -x);
}

static bool reorder(const struct member *member, struct operand *operand, unsigned changes,
                    bool back)
{
    const struct hparams *hp = member->hp;
    struct regrouping how = {0, 0, 2, hparam(hp, HP_HEAD) / 2, 1};
    if (changes & (VALUE_ROWS | VALUE_COLUMNS)) {
        how.axis = changes & VALUE_COLUMNS ? 1 : 0;
        enum hparam length = member->rule->shape[how.axis];
        how.a = hparam(hp, HP_LINEAR_KEY_HEADS);
        how.b = hparam(hp, HP_LINEAR_HEADS) / how.a;
        how.cell = length == HP_LINEAR_HEADS ? 1 : hparam(hp, HP_LINEAR_HEAD);
        how.start = hparam(hp, length) - how.a * how.b * how.cell;
    } else if (!(changes & ROTARY_PAIRS)) {
        return true;
    }
    if (back)
        how = (struct regrouping){how.axis, how.start, how.b, how.a, how.cell};
    return operand_regroup(operand, how);
}

bool member_change(const struct member *member, struct operand *operand, unsigned changes)
{
    return (!(changes & PLUS_ONE) || operand_map(operand, add, 1)) &&
           (!(changes & MINUS_EXP) || operand_map(operand, minus_exp, 0)) &&
           reorder(member, operand, changes, false);
}

bool member_change_back(const struct member *member, struct operand *operand)
{
    unsigned changes = member->rule->changes;
    return reorder(member, operand, changes, true) &&
           (!(changes & MINUS_EXP) || operand_map(operand, log_of_minus, 0)) &&
           (!(changes & PLUS_ONE) || operand_map(operand, add, -1));
}
