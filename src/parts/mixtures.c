#include "parts/mixtures.h"

#include "arch/names.h"

enum { EXPERTS_MAX = 1 << 15 };

void mixtures_free(struct mixtures *mixtures)
{
    VEC_EACH (mixture, &mixtures->all) {
        free(mixture->members.items);
        free(mixture->kept.items);
    }
    free(mixtures->all.items);
    stack_source_free(&mixtures->target);
    arena_free(&mixtures->arena);
}

const string_list *mixtures_homes(const struct mixtures *mixtures)
{
    static const char *top[] = {""};
    static const string_list only_top = {top, 1, 1};
    return mixtures->target.counts.homes.count ? &mixtures->target.counts.homes : &only_top;
}

/* Only the stacks that have experts are candidates. */
static bool choose_stack(struct mixtures *mixtures, const struct parts_step *step,
                         const char *wanted)
{
    CLEANUP(stacks_free) struct stacks mixed = {0};
    struct stack_source *target = &mixtures->target;
    VEC_EACH (tensor, &step->plan->tensors)
        if (mixture_prefix_length(tensor->name) && !stacks_add(&mixed, tensor->name))
            return false;
    if (!mixed.all.count)
        return REFUSE("TARGET has no experts, with names such as layers.0.mlp.experts.*");
    const struct layer_stack *stack = stacks_choose(&mixed, wanted);
    if (stack)
        stack = &target->stacks.all.items[map_get(&target->stacks.by_name, stack->name)];
    return stack_source_choose(target, stack, step->files);
}

static bool add_mixture(struct mixtures *mixtures, struct map *by_prefix, const char *name)
{
    char prefix[PATH_MAX];
    const struct stack_source *target = &mixtures->target;
    size_t length = mixture_prefix_length(name);
    const char *digits = find_number(name);
    if (!length || !digits || digits >= name + length ||
        !path_format(prefix, "%.*s", (int)length, name) || map_get(by_prefix, prefix) != NOT_FOUND)
        return true;
    struct mixture mixture = {arena_strdup(&mixtures->arena, prefix), strtoull(digits, NULL, 10)};
    mixture.is_extra = !stack_rest(target->stack, name, &mixture.layer);
    mixture.is_layer = strchr(digits, '.') + 1 == name + length;
    if (mixture.is_extra &&
        (!name_is(name, PREDICTS_FURTHER) || !starts_with(name, target->prefix) ||
         scope_of(target->stack->name).tower > TOWER_TEXT))
        return true;
    return mixture.prefix && map_add(by_prefix, mixture.prefix, mixtures->all.count, NULL) &&
           VEC_PUSH(&mixtures->all, mixture);
}

/* A router lies beside the experts, so its mixture is that of the longest start of its name. */
static struct mixture *find_mixture(const struct mixtures *mixtures, const struct map *by_prefix,
                                    const char *name)
{
    char prefix[PATH_MAX];
    if (!path_copy(prefix, name))
        return NULL;
    for (char *dot; (dot = strrchr(prefix, '.')); *dot = '\0') {
        dot[1] = '\0';
        uint32_t position = map_get(by_prefix, prefix);
        if (position != NOT_FOUND)
            return &mixtures->all.items[position];
    }
    return NULL;
}

static bool add_member(struct mixture *mixture, struct mixture_member member)
{
    const struct spec *spec = member.tensor->spec;
    member.rest = member.tensor->name + strlen(mixture->prefix);
    member.role = expert_role_of(member.rest);
    if (member.role == EXPERT_ONE) {
        char *end;
        member.expert = strtoull(member.rest + strlen(EXPERTS_PART "."), &end, 10);
        if (*end != '.' || member.expert >= EXPERTS_MAX)
            return REFUSE("\"%.200s\" has no expert's number that stfs can follow",
                          member.tensor->name);
        mixture->count = max_u64(mixture->is_separate ? mixture->count : 0, member.expert + 1);
        mixture->is_separate = true;
    } else if (member.role == EXPERT_ALL) {
        mixture->is_fused = true;
        if (!mixture->count && spec->rank >= 3)
            mixture->count = spec->shape[0];
    }
    return VEC_PUSH(&mixture->members, member);
}

static int compare_mixtures(const void *left, const void *right)
{
    const struct mixture *a = left, *b = right;
    int order =
        a->is_extra != b->is_extra ? a->is_extra - b->is_extra : compare_u64(a->layer, b->layer);
    return order ? order : strcmp(a->prefix, b->prefix);
}

static bool check_mixture(const struct mixture *mixture)
{
    if (mixture->is_separate && mixture->is_fused)
        return REFUSE("%.200s* has both separate and fused experts; remove one kind first",
                      mixture->prefix);
    if (!mixture->count || mixture->count > EXPERTS_MAX)
        return REFUSE("stfs cannot tell the experts of %.200s* apart, since they have neither "
                      "numbers nor an axis of their own",
                      mixture->prefix);
    return true;
}

bool mixtures_find(struct mixtures *mixtures, const struct parts_step *step, const char *stack)
{
    AUTO_MAP struct map by_prefix = {0};
    const struct plan *plan = mixtures->target.plan = step->plan;
    if (!stack_source_survey(&mixtures->target) || !choose_stack(mixtures, step, stack))
        return false;
    VEC_EACH (tensor, &plan->tensors)
        if (!add_mixture(mixtures, &by_prefix, tensor->name))
            return false;
    for (size_t i = 0; i < plan->tensors.count; i++) {
        struct mixture_member member = {&plan->tensors.items[i], &mixtures->target.roles[i]};
        struct mixture *mixture = find_mixture(mixtures, &by_prefix, member.tensor->name);
        if (mixture && !add_member(mixture, member))
            return false;
    }
    VEC_EACH (tie, &plan->ties.pairs) {
        const struct mixture *one = find_mixture(mixtures, &by_prefix, tie->key);
        const struct mixture *other = find_mixture(mixtures, &by_prefix, tie->value);
        if ((one && !one->is_layer) || (other && !other->is_layer) ||
            mixture_prefix_length(tie->key))
            return REFUSE("\"%.200s\" is a tie among the experts; untie it first", tie->key);
    }
    if (!mixtures->all.items)
        return REFUSE("TARGET's experts are in no numbered layer");
    VEC_SORT(&mixtures->all, compare_mixtures);
    VEC_EACH (mixture, &mixtures->all)
        if (!check_mixture(mixture))
            return false;
    return true;
}
