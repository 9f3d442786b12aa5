#include "ops/discard_files.h"

#include <fnmatch.h>

#include "draft/companion_edits.h"

static bool sort_patterns(const string_list *patterns, string_list *tensors, string_list *files)
{
    for (size_t i = 0; patterns && i < patterns->count; i++) {
        string_list *list =
            starts_with(patterns->items[i], COMPANIONS_FOLDER "/") ? files : tensors;
        if (!VEC_PUSH(list, patterns->items[i]))
            return false;
    }
    return true;
}

bool choice_sort(struct sorted_choice *sorted, const struct choice *choice)
{
    *sorted = (struct sorted_choice){0};
    return sort_patterns(choice->globs, &sorted->tensors, &sorted->files) &&
           sort_patterns(choice->excepts, &sorted->except_tensors, &sorted->except_files);
}

void sorted_choice_free(struct sorted_choice *sorted)
{
    free(sorted->tensors.items);
    free(sorted->except_tensors.items);
    free(sorted->files.items);
    free(sorted->except_files.items);
}

/* A folder stands for all that is in it. */
static bool matches(const char *pattern, const struct planned_file *file)
{
    return str_eq(pattern, file->shown_as) ||
           fnmatch(pattern, file->shown_as, FNM_LEADING_DIR) == 0;
}

static bool any_matches(const string_list *patterns, const struct planned_file *file)
{
    VEC_EACH (pattern, patterns)
        if (matches(*pattern, file))
            return true;
    return false;
}

static bool check_used(const string_list *patterns, const struct plan *plan)
{
    VEC_EACH (pattern, patterns) {
        bool used = false;
        VEC_EACH (file, &plan->files)
            used = used || matches(*pattern, file);
        if (!used)
            return REFUSE("no edited file matches \"%s\"", *pattern);
    }
    return true;
}

bool discard_list_file(struct discard_result *result, const struct planned_file *file)
{
    const char *copy = arena_strdup(&result->arena, file->shown_as);
    if (!copy)
        return false;
    return file->was ? VEC_PUSH(&result->names.restored, (struct restored_name){copy})
                     : VEC_PUSH(&result->names.dropped, copy);
}

bool discard_files(struct change *change, struct workspace *ws, const struct sorted_choice *sorted,
                   struct discard_result *result)
{
    AUTO_PLAN struct plan plan = {0};
    bool wants_all = !sorted->files.count && !sorted->tensors.count;
    if (!wants_all && !sorted->files.count && !sorted->except_files.count)
        return true;
    if (!plan_build(&plan, &ws->draft) || !check_used(&sorted->files, &plan) ||
        !check_used(&sorted->except_files, &plan))
        return false;
    VEC_EACH (file, &plan.files) {
        bool wanted = wants_all || any_matches(&sorted->files, file);
        if (!wanted || any_matches(&sorted->except_files, file))
            continue;
        companion_restore(change, &ws->draft, file->path);
        if (!discard_list_file(result, file))
            return false;
    }
    return true;
}
