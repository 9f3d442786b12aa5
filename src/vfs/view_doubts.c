#include "vfs/view_doubts.h"

#include "base/report.h"
#include "draft/warning.h"
#include "tensor/convert.h"
#include "tensor/selector.h"

/* Whoever mistypes the name before a selector would otherwise get a new tensor without a word. */
void doubts_add_missing_tensor(struct import *import, const char *data_name)
{
    char stem[PATH_MAX];
    const char *mark = strchr(data_name, SELECTOR_MARK);
    if (!mark || !path_format(stem, "%.*s", stem_length(mark + 1), mark + 1) ||
        !looks_like_selector(stem))
        return;
    buf_printf(&import->misfit,
               "this is a new tensor and no part of one, since there is no \"%.*s\"",
               (int)(mark - data_name), data_name);
}

static void add_losses(struct buf *out, const struct losses *losses, const struct dtype *dtype)
{
    if (!losses_total(losses))
        return;
    if (out->length)
        buf_str(out, ", and ");
    buf_losses(out, losses, dtype->kind == KIND_COMPLEX ? &dtypes[DTYPE_F32] : dtype);
    buf_printf(out, " in the tensor's %s", dtype->name);
    if (convert_is_castable(dtype) && dtype->id != DTYPE_F64)
        buf_str(out, " (to keep such values, cast it to a wider dtype and write them again)");
}

bool doubts_settle(struct import *import, const char *data_name, struct tensor_value *value,
                   struct arena *arena)
{
    const struct losses *losses = &import->losses;
    struct buf *text = &import->misfit;
    const struct dtype *dtype = value->spec->dtype;
    /* A dtype without Inf and NaN stops at its largest value, which no later look could tell. */
    bool is_lasting = text->length || losses_empty_tensor(losses) ||
                      (losses_leave_range(losses) && dtype->bits < CHAR_BIT);
    add_losses(text, losses, dtype);
    if (!buf_ok(text))
        return false;
    if (!text->length)
        return true;
    bool is_harmless = !is_lasting && !losses_leave_range(losses);
    notice("%s%s: %s", is_harmless ? "" : "warning: ", data_name, text->data);
    if (is_lasting)
        return notes_add(&value->notes, WARNING_VALUES, text->data, arena);
    return is_harmless || notes_add_nonfinite(&value->notes, text->data, arena);
}
