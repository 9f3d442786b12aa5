#include "merge/merging.h"

#include "base/report.h"
#include "edit/lending.h"

bool merging_warn(struct merging *merging, uint32_t position, enum warning_kind kind,
                  const char *format, ...)
{
    uint32_t known;
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(&merging->arena, format, args);
    va_end(args);
    if (!message || !map_add(&merging->warnings, message, 0, &known))
        return false;
    if (known == NOT_FOUND)
        notice("warning: %s", message);
    const char **notes =
        position == EVERY_TENSOR ? &merging->notes : &merging->outcomes[position].notes;
    return notes_add(notes, kind, message, &merging->arena);
}

struct source *merging_open(struct merging *merging, const char *path,
                            struct source_options options)
{
    AUTO_SOURCE struct source *source = lender_open(path, options);
    if (!source)
        return NULL;
    return VEC_PUSH(&merging->opened, source_ref(source)) ? source_ref(source) : NULL;
}

bool merging_check_dense(struct merging *merging, bool only_chosen)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (merging->named[i].role != QUANTISED_NOT && (!only_chosen || merging->chosen[i]))
            return REFUSE("TARGET is quantised (\"%s\"), and its stored values cannot be merged; "
                          "`stfs dequantize` it first, or open it with -o dequantize,output=PATH",
                          merging->named[i].name);
    return true;
}

struct expr *merging_bytes(const struct merging *merging, size_t position)
{
    struct expr *bytes = merging->outcomes[position].bytes;
    return bytes ? expr_ref(bytes)
                 : planned_expr(&merging->plan, &merging->plan.tensors.items[position]);
}

bool merging_set(struct merging *merging, size_t position, struct expr *bytes)
{
    if (!bytes)
        return FAIL_IN("%s", merging->plan.tensors.items[position].path);
    expr_unref(merging->outcomes[position].bytes);
    merging->outcomes[position].bytes = bytes;
    return true;
}
