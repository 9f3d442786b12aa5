#include "edit/storing.h"

#include "base/report.h"
#include "base/text.h"
#include "expr/overlay.h"

bool store_planned(struct staged_store *store, struct planned *tensor, uint64_t *total)
{
    progress_begin("storing", tensor->size);
    struct expr *stored = overlay_flatten(store, tensor->bytes);
    progress_end();
    if (!stored)
        return false;
    *total += tensor->size;
    expr_unref(tensor->bytes);
    tensor->bytes = stored;
    return true;
}

void tell_of_storing(uint64_t total)
{
    AUTO_BUF struct buf size = {0};
    buf_size(&size, total);
    if (total && buf_ok(&size))
        notice(
            "a tensor had been reworked so much that the result would be slow to read, so it was "
            "copied into the stage (%s)",
            size.data);
}
