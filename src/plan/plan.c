#include "plan/plan.h"

#include "format/source_tensor.h"

void plan_free(struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors)
        expr_unref(tensor->bytes);
    VEC_EACH (file, &plan->files)
        expr_unref(file->bytes);
    free(plan->files.items);
    source_unref(plan->source);
    metadata_free(&plan->metadata);
    metadata_free(&plan->ties);
    map_free(&plan->by_name);
    map_free(&plan->dropped_components);
    free(plan->tensors.items);
    free(plan->removed.items);
    free(plan->problems.items);
    free(plan->warnings.items);
    free(plan->notices.items);
    free(plan->scratch.items);
    arena_free(&plan->arena);
    *plan = (struct plan){0};
}

bool plan_add_problem(struct plan *plan, const char *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct problem problem = {arena_strdup(&plan->arena, path),
                              arena_vprintf(&plan->arena, format, args)};
    va_end(args);
    return problem.path && problem.message && VEC_PUSH(&plan->problems, problem);
}

bool plan_warn(struct plan *plan, enum warning_kind kind, const char *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct warning warning = {kind, arena_strdup(&plan->arena, path),
                              arena_vprintf(&plan->arena, format, args)};
    va_end(args);
    return warning.path && warning.message && VEC_PUSH(&plan->warnings, warning);
}

bool plan_notice(struct plan *plan, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(&plan->arena, format, args);
    va_end(args);
    return text && VEC_PUSH(&plan->notices, text);
}

bool plan_blame(struct plan *plan, const char *path)
{
    return last_error()->code == EINVAL &&
           plan_add_problem(plan, path, "%s", last_error()->message);
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct planned_file *)a)->path, ((const struct planned_file *)b)->path);
}

void plan_sort_files(struct plan *plan)
{
    VEC_SORT(&plan->files, compare_files);
}

const struct planned_file *plan_find_file(const struct plan *plan, const char *path)
{
    if (!plan->files.count)
        return NULL;
    return bsearch(&(struct planned_file){path}, plan->files.items, plan->files.count,
                   sizeof *plan->files.items, compare_files);
}

const struct planned *plan_find(const struct plan *plan, const char *name)
{
    uint32_t position = map_get(&plan->by_name, name);
    return position == NOT_FOUND ? NULL : &plan->tensors.items[position];
}

bool plan_check_sound(const struct plan *plan, const struct planned *tensor)
{
    if (tensor->problem == NOT_FOUND)
        return true;
    const struct problem *problem = &plan->problems.items[tensor->problem];
    return FAIL(EINVAL, "%s: %s", problem->path, problem->message);
}

bool planned_is_modified(const struct planned *tensor)
{
    if (!tensor->was)
        return false;
    return tensor->unedited != tensor->was || !tensor->spec ||
           !spec_equal(tensor->spec, &tensor->was->spec);
}

bool plan_has_tensors_of(const struct plan *plan, const char *prefix)
{
    VEC_EACH (tensor, &plan->tensors)
        if (starts_with(tensor->name, prefix))
            return true;
    return false;
}

bool plan_changes_tensors(const struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was || planned_is_renamed(tensor) || planned_is_modified(tensor))
            return true;
    return plan->removed.count;
}

bool plan_has_changes(const struct plan *plan)
{
    return plan_changes_tensors(plan) || plan->metadata_changed || plan->files.count;
}

struct named_spec *plan_roles(const struct plan *plan)
{
    static const struct spec no_spec = {&dtypes[DTYPE_BOOL]};
    struct named_spec *named = mem_zeroed(plan->tensors.count, sizeof *named);
    if (!named)
        return NULL;
    VEC_EACH (tensor, &plan->tensors)
        named[tensor - plan->tensors.items] =
            (struct named_spec){tensor->name, tensor->spec ? tensor->spec : &no_spec};
    if (quantised_find_roles(named, plan->tensors.count))
        return named;
    free(named);
    return NULL;
}

struct tensor planned_tensor(const struct planned *planned)
{
    const struct tensor *old = planned->bytes ? NULL : planned->unedited;
    return (struct tensor){planned->name, *planned->spec, old ? old->expr : planned->bytes,
                           old ? old->start : 0, planned->size};
}

struct expr *planned_expr(const struct plan *plan, const struct planned *tensor)
{
    return tensor->bytes ? expr_ref(tensor->bytes) : expr_of_tensor(plan->source, tensor->unedited);
}

bool planned_span(const struct planned *tensor, uint64_t offset, uint64_t size, struct span *span)
{
    if (tensor->bytes)
        return expr_locate(tensor->bytes, offset, size, span);
    return tensor_locate(tensor->unedited, offset, size, span);
}

bool planned_read(const struct plan *plan, const struct planned *tensor, void *data, size_t size,
                  uint64_t offset)
{
    if (tensor->bytes)
        return expr_read(tensor->bytes, data, size, offset);
    return source_read(plan->source, tensor->unedited, data, size, offset);
}
