#include "workspace/intake.h"

#include "expr/overlay.h"
#include "stage/staged_state.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

bool intake_begin(struct intake *intake, struct workspace *ws)
{
    return intake_begin_over(intake, ws, NULL);
}

bool intake_begin_over(struct intake *intake, struct workspace *ws, struct expr *base)
{
    *intake = (struct intake){ws};
    if (!workspace_check_writable(ws))
        return false;
    AUTO_EXPR struct expr *overlay = overlay_on_pile(&ws->journal.staged_files, base);
    intake->bytes = expr_hold(overlay);
    return overlay;
}

void intake_free(struct intake *intake)
{
    expr_release(intake->bytes);
    intake->bytes = NULL;
}

static bool write_bytes(void *context, const void *data, size_t size, uint64_t offset)
{
    struct intake *intake = context;
    assert(!intake->bytes->staged->sealed);
    while (overlay_write(intake->bytes, data, size, offset) != WRITE_DONE)
        if (!steps_make_room(intake->ws))
            return false;
    return true;
}

struct byte_writer intake_writer(struct intake *intake)
{
    return (struct byte_writer){write_bytes, intake};
}

bool intake_copy(struct intake *intake, const struct byte_reader *reader)
{
    return bytes_copy(reader, &(struct byte_writer){write_bytes, intake});
}

bool intake_finish(struct intake *intake, bool durably)
{
    if (!staged_set_open(intake->bytes->staged, false))
        return false;
    return !durably || expr_sync(intake->bytes);
}
