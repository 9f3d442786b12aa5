#include "review/companion_text.h"

#include "arch/config.h"
#include "draft/roles.h"
#include "expr/leaves.h"
#include "plan/files.h"

bool companion_text(struct review *review, const char *path, enum moment moment, struct buf *text)
{
    const struct planned_file *file = moment == AFTER ? plan_find_file(&review->plan, path) : NULL;
    if (file)
        return !file->bytes || expr_size(file->bytes) > CONFIG_LIMIT ||
               read_companion_text(file->bytes, text);
    return companion_read(&review->companions, path, text) || last_error()->code == EFBIG ||
           last_error()->code == EACCES;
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
