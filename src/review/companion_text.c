#include "review/companion_text.h"

#include "arch/config.h"
#include "draft/roles.h"
#include "expr/leaves.h"
#include "plan/files.h"

bool companion_text_before(struct review *review, const char *path, struct buf *text)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(&review->companions, path, &found))
        return false;
    if (found.fate != FATE_CARRIED || !S_ISREG(found.status.st_mode) ||
        (uint64_t)found.status.st_size > CONFIG_LIMIT)
        return true;
    if (!companion_rewrite(&review->companions, path, text))
        return false;
    if (text->data)
        return true;
    if (!companion_path(&review->companions, path, real))
        return false;
    return io_slurp(real, CONFIG_LIMIT, text) ? buf_ok(text) : last_error()->code == EACCES;
}

bool companion_text_after(struct review *review, const char *path, struct buf *text)
{
    const struct planned_file *file = plan_find_file(&review->plan, path);
    if (!file)
        return companion_text_before(review, path, text);
    return !file->bytes || expr_size(file->bytes) > CONFIG_LIMIT ||
           read_companion_text(file->bytes, text);
}

static void leave_uncarried(carried_list *carried, const char *path)
{
    size_t kept = 0;
    VEC_EACH (file, carried)
        if (!str_eq(file->path, path))
            carried->items[kept++] = *file;
    carried->count = kept;
}

bool companion_text_set(struct review *review, const char *path, struct buf *text)
{
    struct plan *plan = &review->plan;
    const char *shown_as = arena_printf(&plan->arena, COMPANIONS_FOLDER "/%s", path);
    if (!shown_as || !VEC_RESERVE(&plan->files, 1) || !VEC_PUSH(&review->rewritten, path))
        return false;
    struct expr *bytes = expr_of_text(text);
    const struct planned_file *edited = plan_find_file(plan, path);
    if (!bytes)
        return false;
    if (edited) {
        expr_unref(edited->bytes);
        plan->files.items[edited - plan->files.items].bytes = bytes;
        return true;
    }
    leave_uncarried(&review->carried, path);
    plan->files.items[plan->files.count++] =
        (struct planned_file){path, shown_as, bytes, "", FILE_MODE};
    plan_sort_files(plan);
    return true;
}
