#include "calc/subjects.h"

#include "arch/names.h"
#include "expr/spliced.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"
#include "tensor/selector.h"

/* Each takes a pass over all names. */
enum { SELECTORS_MAX = 256 };

/* The GLOBs that end with one selector, or with none. */
struct group_of_globs {
    const char *selector;
    string_list globs;
};

struct choosing {
    struct subjects *subjects;
    struct plan *plan;
    const struct named_spec *roles;
    VEC(struct group_of_globs) groups;
    const struct group_of_globs **group_of; /* for each tensor of the plan */
};

static void choosing_free(struct choosing *choosing)
{
    VEC_EACH (group, &choosing->groups)
        free(group->globs.items);
    free(choosing->groups.items);
    free(choosing->group_of);
}

void subjects_free(struct subjects *subjects)
{
    VEC_EACH (subject, &subjects->list) {
        expr_unref(subject->before);
        expr_unref(subject->after);
    }
    free(subjects->list.items);
    arena_free(&subjects->arena);
}

/* The longest name of a tensor wins, and else the selector starts as early as it can. */
static size_t glob_length(const struct plan *plan, const char *text, char *scratch)
{
    size_t length = strlen(text);
    for (char *mark; !plan_find(plan, scratch) && !metadata_get(&plan->ties, scratch);
         *mark = '\0') {
        if (!(mark = strrchr(scratch, SELECTOR_MARK)))
            return length;
        if (looks_like_selector(text + (mark - scratch) + 1))
            length = (size_t)(mark - scratch);
    }
    return strlen(scratch);
}

static bool add_glob(struct choosing *choosing, const char *text)
{
    struct arena *arena = &choosing->subjects->arena;
    char *scratch = arena_strdup(arena, text);
    if (!scratch)
        return false;
    size_t length = glob_length(choosing->plan, text, scratch);
    const char *glob = arena_copy(arena, text, length);
    const char *selector = text[length] ? text + length + 1 : NULL;
    if (!glob)
        return false;
    VEC_EACH (group, &choosing->groups)
        if (selector && group->selector ? str_eq(selector, group->selector)
                                        : selector == group->selector)
            return VEC_PUSH(&group->globs, glob);
    if (choosing->groups.count == SELECTORS_MAX)
        return REFUSE("one command takes at most %d different selectors", SELECTORS_MAX);
    return VEC_PUSH(&choosing->groups, (struct group_of_globs){selector}) &&
           VEC_PUSH(&choosing->groups.items[choosing->groups.count - 1].globs, glob);
}

static bool check_dense(const struct named_spec *tensor)
{
    if (!blocks_check_absent(tensor->spec->dtype, tensor->name))
        return false;
    if (tensor->role == QUANTISED_NOT &&
        (tensor->spec->dtype->kind != KIND_FLOAT || convert_is_castable(tensor->spec->dtype)))
        return true;
    return REFUSE("\"%.200s\" is quantised, or a scale, so a formula would not see the weight's "
                  "values; run `stfs dequantize` first, or leave it out with --except",
                  tensor->name);
}

static bool has_values(const struct planned *tensor)
{
    return convert_is_castable(tensor->spec->dtype) && tensor->size;
}

/* Whoever names a tensor means that one, but a pattern may catch integers on the way. */
static bool check_named(const struct plan *plan, const string_list *globs)
{
    VEC_EACH (glob, globs) {
        const struct planned *tensor = plan_find(plan, *glob);
        if (tensor && tensor->spec && !convert_is_castable(tensor->spec->dtype))
            return REFUSE("\"%.200s\" is %s, and only floating-point tensors take a formula",
                          tensor->name, tensor->spec->dtype->name);
    }
    return true;
}

static bool resolve(struct choosing *choosing, const struct group_of_globs *group,
                    const struct draft *draft, const string_list *excepts)
{
    const struct plan *plan = choosing->plan;
    AUTO_FREE bool *chosen = choice_resolve(&(struct choice){&group->globs, excepts}, plan, draft);
    bool has_any = false;
    for (size_t i = 0; chosen && i < plan->tensors.count; i++) {
        const struct planned *tensor = &plan->tensors.items[i];
        if (!chosen[i])
            continue;
        if (choosing->group_of[i])
            return REFUSE(
                "\"%.200s\" is chosen with two selectors; join them with +, as in @0:2+5:7",
                tensor->name);
        if (!check_dense(&choosing->roles[i]))
            return false;
        choosing->group_of[i] = group;
        has_any |= has_values(tensor);
    }
    if (!chosen || !check_named(plan, &group->globs))
        return false;
    return has_any ||
           REFUSE("nothing would be computed: no chosen tensor holds floating-point values");
}

static bool add_subject(struct subjects *subjects, struct planned *tensor, const char *selector)
{
    struct subject subject = {tensor, selector};
    if (slice_make(&subject.slice, tensor->spec, selector, &subjects->arena) &&
        (spec_count(&subject.slice.part) || FAIL(EINVAL, "it selects nothing")) &&
        splice_check(&subject.slice))
        return VEC_PUSH(&subjects->list, subject);
    error_prefix("%.200s%s%.200s, of %s", tensor->name, selector ? "@" : "",
                 selector ? selector : "", spec_label(tensor->spec).text);
    return FAIL_AS(ERROR_REQUEST);
}

bool subjects_choose(struct subjects *subjects, struct plan *plan, const struct named_spec *roles,
                     const struct draft *draft, const struct choice *choice)
{
    CLEANUP(choosing_free) struct choosing choosing = {subjects, plan, roles};
    if (!(choosing.group_of = mem_zeroed(plan->tensors.count, sizeof(struct group_of_globs *))))
        return false;
    VEC_EACH (glob, choice->globs)
        if (!add_glob(&choosing, *glob))
            return false;
    if (!choosing.groups.count && !VEC_PUSH(&choosing.groups, (struct group_of_globs){0}))
        return false;
    VEC_EACH (group, &choosing.groups)
        if (!resolve(&choosing, group, draft, choice->excepts))
            return false;
    for (size_t i = 0; i < plan->tensors.count; i++) {
        struct planned *tensor = &plan->tensors.items[i];
        if (!choosing.group_of[i])
            continue;
        if (!has_values(tensor))
            subjects->left_alone++;
        else if (!add_subject(subjects, tensor, choosing.group_of[i]->selector))
            return false;
    }
    return true;
}

/* The part of a name before its first number is its stack. That is NULL if it has none. */
static bool find_stack(const char *name, const char **stack, uint64_t *layer, struct arena *arena)
{
    const char *number = find_number(name);
    *stack = number ? arena_copy(arena, name, (size_t)(number - name)) : NULL;
    *layer = number ? strtoull(number, NULL, 10) : 0;
    return !number || *stack;
}

bool subjects_find_layers(struct subjects *subjects, const struct plan *plan)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_MAP struct map stacks = {0};
    AUTO_VEC VEC(uint64_t) counts = {0};
    const char *stack;
    uint64_t layer;
    VEC_EACH (tensor, &plan->tensors) {
        uint32_t known;
        if (!find_stack(tensor->name, &stack, &layer, &arena))
            return false;
        if (!stack)
            continue;
        if (!map_add(&stacks, stack, counts.count, &known))
            return false;
        if (known < counts.count)
            counts.items[known] = max_u64(counts.items[known], layer + 1);
        else if (!VEC_PUSH(&counts, layer + 1))
            return false;
    }
    VEC_EACH (subject, &subjects->list) {
        if (!find_stack(subject->tensor->name, &stack, &subject->layer, &arena))
            return false;
        uint32_t position = stack ? map_get(&stacks, stack) : NOT_FOUND;
        subject->layers = position < counts.count ? counts.items[position] : 0;
    }
    return true;
}
