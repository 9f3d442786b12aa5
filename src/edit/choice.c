#include "edit/choice.h"

#include "draft/globs.h"
#include "draft/roles.h"

enum { PATTERNS_SHOWN = 3 };

static size_t count_of(const string_list *patterns)
{
    return patterns ? patterns->count : 0;
}

bool choice_is_everything(const struct choice *choice)
{
    return !count_of(choice->globs) && !count_of(choice->excepts);
}

/* A shell that expands all of a folder names its metadata too, which is no slip. */
static void excuse_metadata(struct pattern_set *set)
{
    bool names_a_tensor = false;
    for (size_t i = 0; i < set->patterns->count; i++)
        names_a_tensor |= set->used[i];
    for (size_t i = 0; names_a_tensor && i < set->patterns->count; i++)
        set->used[i] |= str_eq(path_name(set->patterns->items[i]), METADATA_FILE);
}

static bool match_all(struct globs *globs, const struct plan *plan, bool *chosen)
{
    size_t pattern_count = globs->wanted.patterns->count;
    AUTO_FREE bool *used_by_tensors = mem_zeroed(pattern_count, sizeof(bool));
    if (!used_by_tensors)
        return false;
    for (size_t i = 0; i < plan->tensors.count; i++)
        chosen[i] = globs_want(globs, plan->tensors.items[i].name);
    memcpy(used_by_tensors, globs->wanted.used, pattern_count * sizeof(bool));
    VEC_EACH (tie, &plan->ties.pairs)
        if (globs_want_by_unused(globs, used_by_tensors, tie->key))
            chosen[map_get(&plan->by_name, tie->value)] = true;

    for (size_t i = 0; i < plan->tensors.count; i++)
        chosen[i] &= !globs_except(globs, plan->tensors.items[i].name);
    VEC_EACH (tie, &plan->ties.pairs)
        chosen[map_get(&plan->by_name, tie->value)] &= !globs_except(globs, tie->key);
    excuse_metadata(&globs->wanted);
    excuse_metadata(&globs->excepted);
    return true;
}

static bool check_used(struct globs *globs, const string_list *others)
{
    for (size_t i = 0; i < count_of(others); i++) {
        globs_want(globs, others->items[i]);
        globs_except(globs, others->items[i]);
    }
    return globs_check_used(globs);
}

/* A file whose name cannot be told is not in the plan, and would be left out without a word. */
static bool check_none_nameless(const struct plan *plan, const struct draft *draft)
{
    AUTO_MAP struct map planned = {0};
    for (size_t i = 0; plan->problems.count && i < plan->tensors.count; i++)
        if (!map_add(&planned, plan->tensors.items[i].path, i, NULL))
            return false;
    VEC_EACH (problem, &plan->problems) {
        const struct node *node = draft_find(draft, problem->path);
        if (node_is(node, FACE_FILE) && node_role(draft, node) == ROLE_DATA &&
            map_get(&planned, problem->path) == NOT_FOUND)
            return FAIL(EINVAL, "%s: %s", problem->path, problem->message);
    }
    return true;
}

static bool check_chosen(const struct plan *plan, const bool *chosen)
{
    for (size_t i = 0; i < plan->tensors.count; i++)
        if (chosen[i] && !plan_check_sound(plan, &plan->tensors.items[i]))
            return false;
    return true;
}

bool *choice_resolve(const struct choice *choice, const struct plan *plan,
                     const struct draft *draft)
{
    return choice_resolve_beside(choice, plan, draft, NULL);
}

bool *choice_resolve_beside(const struct choice *choice, const struct plan *plan,
                            const struct draft *draft, const string_list *others)
{
    AUTO_GLOBS struct globs globs;
    if (!globs_init(&globs, choice->globs, choice->excepts, plan->source))
        return NULL;
    if (!count_of(choice->globs) && !check_none_nameless(plan, draft))
        return NULL;
    bool *chosen = mem_zeroed(plan->tensors.count, sizeof *chosen);
    if (chosen && match_all(&globs, plan, chosen) && check_used(&globs, others) &&
        check_chosen(plan, chosen))
        return chosen;
    free(chosen);
    return NULL;
}

static void add_patterns(struct buf *out, const string_list *patterns, const char *option)
{
    size_t count = count_of(patterns);
    for (size_t i = 0; i < count && i < PATTERNS_SHOWN; i++)
        buf_printf(out, " %s%.200s", option, patterns->items[i]);
    if (count > PATTERNS_SHOWN)
        buf_printf(out, " and %zu more", count - PATTERNS_SHOWN);
}

void buf_choice(struct buf *out, const struct choice *choice)
{
    add_patterns(out, choice->globs, "");
    add_patterns(out, choice->excepts, "--except ");
}

void buf_choice_by_flags(struct buf *out, const struct choice *choice)
{
    add_patterns(out, choice->globs, "--only ");
    add_patterns(out, choice->excepts, "--except ");
}
