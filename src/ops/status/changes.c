#include "ops/status/changes.h"

#include "base/json_writer.h"
#include "expr/cast.h"
#include "format/source_tensor.h"
#include "listing/rows.h"

struct aspects {
    bool values, dtype, shape;
};

/* Casts only round the values, and their dtype says that. */
static bool has_other_values(const struct plan *plan, const struct planned *tensor)
{
    if (!tensor->bytes)
        return tensor->unedited != tensor->was;
    const struct expr *bytes = tensor->bytes;
    bool is_retyped = tensor->spec && !spec_same_dtype(tensor->spec, &tensor->was->spec);
    while (is_retyped && bytes->kind == &cast_kind)
        bytes = bytes->inputs[0];
    return expr_as_tensor(bytes, plan->source) != tensor->was;
}

static struct aspects aspects_of(const struct plan *plan, const struct planned *tensor)
{
    const struct spec *before = &tensor->was->spec, *now = tensor->spec ? tensor->spec : before;
    return (struct aspects){has_other_values(plan, tensor), !spec_same_dtype(before, now),
                            !spec_same_shape(before, now)};
}

static void describe(struct buf *out, const struct plan *plan, const struct planned *tensor)
{
    struct aspects changed = aspects_of(plan, tensor);
    const struct spec *before = &tensor->was->spec;
    if (changed.values)
        buf_str(out, "values");
    if (changed.dtype)
        buf_printf(out, "%sdtype %s -> %s", out->length ? ", " : "", before->dtype->name,
                   tensor->spec->dtype->name);
    if (changed.shape) {
        buf_str(out, out->length ? ", shape " : "shape ");
        buf_shape(out, before, ", ");
        buf_str(out, " -> ");
        buf_shape(out, tensor->spec, ", ");
    }
    if (changed.dtype && tensor->unedited == tensor->was)
        buf_str(out, ", with the same bytes");
    if (!out->length)
        buf_str(out, "its header entry");
}

/* Scripts read the plain lines, so each kind of change gets a line of its own below them. */
static bool add_kinds(struct buf *out, struct rows *modified)
{
    AUTO_MAP struct map firsts = {0};
    AUTO_FREE size_t *counts = mem_zeroed(modified->folds.count, sizeof *counts);
    if (!counts || modified->failed)
        return false;
    for (size_t i = 0; i < modified->folds.count; i++) {
        uint32_t first;
        if (!map_add(&firsts, modified->folds.items[i].text.detail, i, &first))
            return false;
        counts[first == NOT_FOUND ? i : first]++;
    }
    for (size_t i = 0; i < modified->folds.count; i++) {
        struct fold_entry kind = modified->folds.items[i].text;
        if (counts[i] > 1 && !(kind.to = arena_printf(&modified->arena, "%zu more", counts[i] - 1)))
            return false;
        if (counts[i])
            buf_short_row(out, (struct row_style){"how", .joint = " and "}, kind);
    }
    return true;
}

void buf_modified_text(struct buf *out, const struct plan *plan, folding fold)
{
    struct row_style style = {"modified", fold};
    AUTO_ROWS struct rows rows = {0};
    AUTO_BUF struct buf detail = {0};
    VEC_EACH (tensor, &plan->tensors) {
        if (!planned_is_modified(tensor))
            continue;
        describe(&detail, plan, tensor);
        rows_add_detailed(&rows, tensor->name, &detail);
        if (!fold)
            buf_short_row(out, style, (struct fold_entry){tensor->name});
    }
    if (fold)
        buf_rows(out, style, &rows);
    else if (!add_kinds(out, &rows))
        out->failed = true;
}

static void add_change(struct buf *out, const struct plan *plan, const struct planned *tensor)
{
    const struct spec *before = &tensor->was->spec, *now = tensor->spec;
    struct aspects changed = aspects_of(plan, tensor);
    json_begin_object(out, NULL);
    json_put_text(out, "name", tensor->name);
    json_put_bool(out, "values", changed.values);
    if (changed.dtype) {
        json_begin_object(out, "dtype");
        json_put_text(out, "from", before->dtype->name);
        json_put_text(out, "to", now->dtype->name);
        json_end_object(out);
    } else {
        json_put_null(out, "dtype");
    }
    if (changed.shape) {
        json_begin_object(out, "shape");
        json_put_counts(out, "from", before->shape, before->rank);
        json_put_counts(out, "to", now->shape, now->rank);
        json_end_object(out);
    } else {
        json_put_null(out, "shape");
    }
    json_end_object(out);
}

void json_put_changes(struct buf *out, const char *key, const struct plan *plan)
{
    json_begin_list(out, key);
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_modified(tensor))
            add_change(out, plan, tensor);
    json_end_list(out);
}
