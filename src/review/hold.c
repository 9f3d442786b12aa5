#include "review/hold.h"

#include <stdio.h>

#include "base/report.h"

enum { PROBLEMS_SHOWN = 20, CAUSES_SHOWN_OF_A_KIND = 10 };

bool hold_for_problems(const struct plan *plan)
{
    if (!plan->problems.count)
        return true;
    for (size_t i = 0; i < plan->problems.count && i < PROBLEMS_SHOWN; i++) {
        const struct problem *problem = &plan->problems.items[i];
        if (problem_is_general(problem))
            notice("%s", problem->message);
        else
            notice("%s: %s", problem->path, problem->message);
    }
    return FAIL(EINVAL, "%zu problem%s in the way%s", plan->problems.count,
                plural(plan->problems.count),
                plan->problems.count > PROBLEMS_SHOWN ? " (`stfs status` lists them all)" : "");
}

warning_set hold_kinds(const struct plan *plan, warning_set accepted)
{
    warning_set kinds = 0;
    VEC_EACH (warning, &plan->warnings)
        kinds |= warning_bit(warning->kind);
    return kinds & ~accepted;
}

/* The warnings that have one message, such as those of a merge, are said once. */
struct cause {
    const struct warning *first;
    size_t count;
};

/* Returns how many there are. */
static size_t report_kind(const struct plan *plan, enum warning_kind kind, bool is_accepted)
{
    struct cause causes[CAUSES_SHOWN_OF_A_KIND];
    size_t shown = 0, count = 0, unshown = 0;
    VEC_EACH (warning, &plan->warnings) {
        if (warning->kind != kind)
            continue;
        count++;
        size_t at = 0;
        while (at < shown && !str_eq(causes[at].first->message, warning->message))
            at++;
        if (at < shown)
            causes[at].count++;
        else if (shown < COUNT_OF(causes))
            causes[shown++] = (struct cause){warning, 1};
        else
            unshown++;
    }
    for (const struct cause *cause = causes; cause < causes + shown; cause++) {
        char others[48] = "";
        if (cause->count > 1)
            snprintf(others, sizeof others, " and %zu more", cause->count - 1);
        notice("warning: %s%s: %s [%s%s]", cause->first->path, others, cause->first->message,
               is_accepted ? "accepted: " : "accept=", warning_name(kind));
    }
    if (unshown)
        notice("and %zu more of the kind \"%s\", which `stfs status` lists", unshown,
               warning_name(kind));
    return count;
}

bool hold_for_warnings(const struct plan *plan, warning_set accepted)
{
    size_t holding = 0;
    for (enum warning_kind kind = 0; kind < WARNING_KINDS; kind++) {
        bool is_accepted = accepted & warning_bit(kind);
        size_t count = report_kind(plan, kind, is_accepted);
        holding += is_accepted ? 0 : count;
    }
    if (!holding)
        return true;
    AUTO_BUF struct buf kinds = {0};
    buf_warning_set(&kinds, hold_kinds(plan, 0));
    if (!buf_ok(&kinds))
        return false;
    return FAIL(EINVAL, "%zu warning%s it back; mend %s, or save all the same with -o accept=%s",
                holding, holding == 1 ? " holds" : "s hold", holding == 1 ? "that" : "those",
                kinds.data);
}
