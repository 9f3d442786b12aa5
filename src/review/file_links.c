/* What edits of companions would reach through symlinks, in a commit over the model. */
#include "format/companions/names.h"
#include "review/places.h"
#include "review/rules.h"

struct link_review {
    struct plan *plan;
    const struct companions *companions;
    char top[PATH_MAX]; /* the model's folder, without symlinks */
};

/* Removing a symlink to a file harms nothing, but a removal behind one to a folder does. */
static bool review_removal(const struct link_review *review, const struct planned_file *edit)
{
    char entry[PATH_MAX], plain[PATH_MAX];
    if (!companion_path(review->companions, edit->path, entry) ||
        !path_in_real_folder(entry, entry) || !path_join(plain, review->top, edit->path))
        return false;
    if (str_eq(entry, plain))
        return true;
    return plan_add_problem(
        review->plan, edit->shown_as,
        "its folder is a symlink, so this would delete %s; save with `stfs commit -o "
        "output=PATH`, or keep it with `stfs discard TARGET %s`",
        entry, edit->shown_as);
}

/* The edit of the file at a real path, if that lies in the model's folder and has one. */
static const struct planned_file *edit_at(const struct link_review *review, const char *real)
{
    if (!path_within(real, review->top))
        return NULL;
    const char *below = real + strlen(review->top);
    return plan_find_file(review->plan, below + (*below == '/'));
}

/* Follows `at` from a companion's name to the file itself, unless a name on the way is removed. */
static const struct planned_file *find_removed_on_way(const struct link_review *review,
                                                      PATH_OUT(at))
{
    for (unsigned hops = 0; hops < SYMLINK_LIMIT; hops++) {
        const struct planned_file *edit = edit_at(review, at);
        if (edit && !edit->bytes)
            return edit;
        if (!path_follow_once(at))
            break;
    }
    return NULL;
}

/* Another folder may be another model's, but only by what its loaders read. */
static bool stays_in_model(const struct link_review *review, const char *path, const char *real)
{
    char folder[PATH_MAX], real_folder[PATH_MAX];
    if (!path_within(real, review->top) || !path_join(folder, review->top, path))
        return false;
    path_folder(folder, folder);
    path_folder(real_folder, real);
    return str_eq(folder, real_folder) || !loaders_read(path_name(path));
}

static bool review_shared_edit(const struct link_review *review, const char *path, const char *real)
{
    const struct planned_file *edit = plan_find_file(review->plan, path);
    const struct planned_file *target = edit_at(review, real);
    if (edit == target)
        return true;
    if (edit && target)
        return plan_add_problem(
            review->plan, edit->shown_as,
            "a symlink makes it one file with %s, so only one of them can change; drop this "
            "edit with `stfs discard TARGET %s`",
            target->path, edit->shown_as);
    if (edit)
        error_set(EINVAL, "it is a symlink, so the edit is saved in %s, which others may share",
                  real);
    else
        error_set(EINVAL, "%s is a symlink to it, and changes too", path);
    const char *shown_as = (edit ? edit : target)->shown_as;
    if (stays_in_model(review, path, real))
        return plan_notice(review->plan, "%s: %s", shown_as, last_error()->message);
    return plan_warn(review->plan, WARNING_SHARING, shown_as, "%s; " SAVE_ELSEWHERE,
                     last_error()->message);
}

/* The view shows a symlink as a plain file, which hides what else an edit reaches. */
static bool review_link(void *context, const char *path, const struct companion *found)
{
    struct link_review *review = context;
    char real[PATH_MAX];
    const struct planned_file *edit = plan_find_file(review->plan, path);
    if (found->fate != FATE_CARRIED || !S_ISREG(found->status.st_mode))
        return true;
    if (edit && !edit->bytes)
        return review_removal(review, edit);
    if (!companion_path(review->companions, path, real) || !path_in_real_folder(real, real))
        return false;
    const struct planned_file *removed = find_removed_on_way(review, real);
    if (!removed)
        return review_shared_edit(review, path, real);
    return plan_add_problem(
        review->plan, removed->shown_as,
        "%s is a symlink to it, and would be lost; remove that too, or keep this with `stfs "
        "discard TARGET %s`",
        path, removed->shown_as);
}

static bool review_addition(const struct link_review *review, const struct planned_file *edit)
{
    char folder[PATH_MAX];
    if (!companion_path(review->companions, edit->path, folder))
        return false;
    while (!path_exists(folder))
        path_folder(folder, folder);
    if (!path_real(folder, folder) || path_within(folder, review->top))
        return true;
    return plan_warn(
        review->plan, WARNING_SHARING, edit->shown_as,
        "its folder is a symlink, so it is saved in %s, which others may share; " SAVE_ELSEWHERE,
        folder);
}

bool review_file_links(struct review *whole)
{
    struct plan *plan = &whole->plan;
    struct companions *companions = &whole->companions;
    struct link_review review = {plan, companions};
    if (!plan->files.count)
        return true;
    if (!companion_path(companions, "", review.top) || !path_real(review.top, review.top))
        return last_error()->code == ENOENT;
    VEC_EACH (edit, &plan->files)
        if (edit->bytes && !edit->was && !review_addition(&review, edit))
            return false;
    return companions_walk(companions, "", review_link, &review);
}
