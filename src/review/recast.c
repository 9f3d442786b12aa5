/* The cast of `convert --dtype`. It changes the plan alone, for the later rules to judge. */
#include "arch/config.h"
#include "edit/config_follow.h"
#include "format/component.h"
#include "review/companion_text.h"
#include "review/rules.h"

static bool follow(struct review *review, const char *prefix, const char *torch_name)
{
    struct plan *plan = &review->plan;
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    const char *path = arena_printf(&plan->arena, "%s" CONFIG_FILE, prefix);
    if (!path || !companion_text(review, path, AFTER, &old))
        return false;
    if (!old.data)
        return true;
    if (!config_set_dtype(&new, &old, torch_name))
        return last_error()->code == EINVAL &&
               plan_notice(plan, "the output's %s stays as it is, and may name the old dtype: %s",
                           path, last_error()->message);
    return str_eq(old.data, new.data) ||
           (companion_text_set(review, path, &new) &&
            plan_notice(plan, "the output's %s now says %s", path, torch_name));
}

bool review_cast(struct review *review)
{
    struct plan *plan = &review->plan;
    struct cast_result *cast = review->to.cast;
    if (!cast)
        return true;
    /* Only a plan with problems takes its draft to explain them. */
    if (!cast_plan(plan, NULL, &review->to.choice, cast))
        return false;
    const char *torch_name = config_dtype_name(cast->report.to);
    if (!torch_name || !cast->configs_follow || !review->saves_files ||
        !config_is_its_own(&review->companions))
        return true;
    for (size_t i = 0; i < component_count(plan->source); i++)
        if (cast->configs_follow[i] &&
            !follow(review, component_at(plan->source, i).prefix, torch_name))
            return false;
    return true;
}
