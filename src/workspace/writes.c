/*
 * Writes go into the overlay on top of a file for as long as nobody else has an interest in that.
 * Otherwise a new overlay is laid over it first, which is a change like any other.
 */
#include "workspace/writes.h"

#include "base/clock.h"
#include "draft/roles.h"
#include "expr/overlay.h"
#include "expr/weave.h"
#include "stage/staged_state.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

/* Deeper bytes are copied for real, which leaves room for the edits that follow. */
enum { REFERENCE_DEPTH_MAX = EXPR_MAX_DEPTH / 4 };

struct alteration {
    enum { WRITE, TRUNCATE, ALLOCATE } type;
    const void *data;
    uint64_t offset, size;
};

static bool empties(const struct alteration *alteration)
{
    return alteration->type == TRUNCATE && !alteration->size;
}

static bool can_use_staged(const struct workspace *ws, const struct writer *writer, bool emptying)
{
    const struct node *node = writer->node;
    const struct expr *top = node->open->bytes;
    if (top->kind != &overlay_kind || top->staged->sealed || (emptying && overlay_base(top)))
        return false;
    if (!node->parent || top->staged->open || top->staged->id == writer->staged_id)
        return true;
    return steps_cover(ws, node, &writer->process);
}

/* A write to a part of a tensor leaves what its notes warn of in the other parts. */
static bool keeps_note(const struct face *face, bool emptying)
{
    return face->nature == NATURE_TENSOR && !emptying;
}

/* Whether the face says something of its bytes that a write would make untrue. */
static bool face_must_change(const struct face *face, bool emptying)
{
    struct detail detail = face_detail(face);
    return face->nature == NATURE_SPENT_INPUT || (detail.note && !keeps_note(face, emptying)) ||
           (emptying && detail.basis);
}

static bool show_bytes(struct workspace *ws, const struct writer *writer, struct expr *bytes,
                       bool emptying)
{
    struct node *node = writer->node;
    if (!node->parent) {
        draft_lock(&ws->draft);
        draft_retire(&ws->draft, node->open->bytes);
        node->open->bytes = expr_hold(bytes);
        draft_unlock(&ws->draft);
        return true;
    }
    AUTO_CHANGE struct change change = {0};
    struct face face = node->face;
    struct detail fields = face_detail(&face);
    face.bytes = bytes;
    face.mtime = clock_now();
    if (face.nature == NATURE_SPENT_INPUT)
        face.nature = NATURE_PLAIN;
    if (!keeps_note(&face, emptying))
        fields.note = NULL;
    fields.basis = emptying ? 0 : fields.basis;
    change_set_with(&change, node_path(node, &change.arena), face, &fields, true);
    return steps_apply_edit(ws, &change, &writer->process);
}

/* With a NULL `base`, the file is emptied. */
static bool lay_overlay(struct workspace *ws, struct writer *writer, struct expr *base)
{
    AUTO_HELD struct expr *below = expr_hold(writer->node->open->bytes);
    AUTO_EXPR struct expr *overlay = overlay_on_pile(&ws->journal.staged_files, base);
    if (!overlay)
        return false;
    AUTO_HELD struct expr *held = expr_hold(overlay);
    /* Its first record then says all that the write needs, and a full disk changes nothing. */
    if (!staged_begin_change(overlay->staged) || !show_bytes(ws, writer, overlay, !base))
        return false;
    /* Nobody writes to the file below any more. If that goes unrecorded, it is only doubted. */
    if (below->staged && below->staged->open)
        (void)!staged_set_open(below->staged, false);
    return true;
}

static bool prepare(struct workspace *ws, struct writer *writer, bool emptying)
{
    struct node *node = writer->node;
    if (!can_use_staged(ws, writer, emptying)) {
        if (!lay_overlay(ws, writer, emptying ? NULL : node->open->bytes))
            return false;
    } else if (face_must_change(&node->face, emptying)) {
        if (!show_bytes(ws, writer, node->open->bytes, emptying))
            return false;
    }
    writer->staged_id = node->open->bytes->staged->id;
    return true;
}

static enum write_outcome perform(struct expr *overlay, const struct alteration *alteration)
{
    switch (alteration->type) {
    case WRITE:
        return overlay_write(overlay, alteration->data, alteration->size, alteration->offset);
    case TRUNCATE:
        return overlay_truncate(overlay, alteration->size);
    default:
        return overlay_allocate(overlay, alteration->offset, alteration->size);
    }
}

static bool perform_with_retries(struct workspace *ws, struct writer *writer,
                                 const struct alteration *alteration)
{
    for (;;) {
        enum write_outcome outcome = WRITE_FAILED;
        if (prepare(ws, writer, empties(alteration)))
            outcome = perform(writer->node->open->bytes, alteration);
        if (outcome == WRITE_DONE)
            return true;
        if (outcome == WRITE_FAILED && !steps_make_room(ws))
            return false;
    }
}

static void note_write(struct workspace *ws, struct node *node, const struct staged_file *staged)
{
    enum reach reach = node_reach(&ws->draft, node);
    draft_lock(&ws->draft);
    node->face.mtime = staged->mtime;
    node->open->closed_at = 0;
    draft_count_edit(&ws->draft, reach);
    ws->standing.resumed &= reach == REACH_NONE;
    draft_unlock(&ws->draft);
}

static bool alter(struct workspace *ws, struct writer *writer, struct alteration alteration)
{
    if (!workspace_check_writable(ws))
        return false;
    bool done = perform_with_retries(ws, writer, &alteration);
    struct staged_file *staged = writer->node->open->bytes->staged;
    if (!staged || staged->id != writer->staged_id)
        return done;
    if (!done && alteration.type == WRITE)
        staged_distrust(staged);
    note_write(ws, writer->node, staged);
    return done;
}

/* Whether a write would change nothing but the staged file that this writer has begun. */
static bool is_under_way(const struct workspace *ws, const struct writer *writer)
{
    const struct expr *top = writer->node->open->bytes;
    return top->kind == &overlay_kind && top->staged->id == writer->staged_id &&
           !staged_change_needs_stage(top->staged) &&
           !face_must_change(&writer->node->face, false) && !ws->standing.frozen;
}

/* Shares the gate. WRITE_SEALED stands for any write that needs the whole gate. */
static enum write_outcome write_beside_others(struct workspace *ws, struct writer *writer,
                                              const struct alteration *write)
{
    struct open_file *open = writer->node->open;
    if (atomic_exchange(&open->is_busy, true))
        return WRITE_SEALED;
    enum write_outcome outcome =
        is_under_way(ws, writer) ? perform(open->bytes, write) : WRITE_SEALED;
    if (outcome != WRITE_SEALED)
        note_write(ws, writer->node, open->bytes->staged);
    open->is_busy = false;
    return outcome;
}

bool writer_write(struct workspace *ws, struct writer *writer, const void *data, size_t size,
                  uint64_t offset)
{
    struct alteration write = {WRITE, data, offset, size};
    if (!gate_share(&ws->draft.guard))
        return false;
    enum write_outcome outcome = write_beside_others(ws, writer, &write);
    workspace_leave_gate(ws);
    if (outcome == WRITE_DONE)
        return true;
    /* A write that got half way has to be finished or flagged, even if its caller is gone. */
    if (outcome == WRITE_FAILED)
        workspace_enter_gate(ws);
    AUTO_GATE struct workspace *entered = outcome == WRITE_FAILED ? ws : workspace_await_gate(ws);
    return entered && alter(ws, writer, write);
}

/* A staged file without a file takes no room, and the flag must hold even without its record. */
static bool lay_flag(struct workspace *ws, struct writer *writer)
{
    struct node *node = writer->node;
    AUTO_EXPR struct expr *flag = overlay_new(&ws->journal.staged_files, node->open->bytes);
    if (!flag)
        return false;
    staged_distrust(flag->staged);
    expr_seal(flag);
    if (show_bytes(ws, writer, flag, false))
        return true;
    AUTO_CHANGE struct change change = {.kind = CHANGE_QUIET};
    struct face face = node->face;
    face.bytes = flag;
    change_set_in_place(&change, node_path(node, &change.arena), &face);
    return change_ok(&change) && history_apply(&ws->history, &ws->draft, &change);
}

void writer_flag(struct workspace *ws, struct writer *writer)
{
    struct error cause = *last_error();
    workspace_enter_gate(ws);
    const struct staged_file *top = writer->node->open->bytes->staged;
    bool is_flagged = top && top->suspect && !top->rewritten_to;
    if (!is_flagged && writer->node->parent && !ws->standing.frozen && !lay_flag(ws, writer))
        workspace_freeze(ws);
    workspace_leave_gate(ws);
    *last_error() = cause;
}

bool writer_truncate(struct workspace *ws, struct writer *writer, uint64_t size)
{
    AUTO_GATE struct workspace *entered = workspace_await_gate(ws);
    if (!entered)
        return false;
    const struct node *node = writer->node;
    /* Emptying a file is how a program begins to write it again, which lifts any doubt of it. */
    bool renews =
        !size && (expr_is_suspect(node->open->bytes) || face_must_change(&node->face, true));
    if (expr_size(node->open->bytes) == size && !renews)
        return true;
    return alter(ws, writer, (struct alteration){TRUNCATE, .size = size});
}

bool writer_allocate(struct workspace *ws, struct writer *writer, uint64_t offset, uint64_t size,
                     bool keep_size)
{
    uint64_t end;
    if (!add_u64(offset, size, &end) || end > INT64_MAX)
        return FAIL_CODE(EFBIG);
    AUTO_GATE struct workspace *entered = workspace_await_gate(ws);
    if (!entered || !alter(ws, writer, (struct alteration){ALLOCATE, NULL, offset, size}))
        return false;
    bool grows = !keep_size && end > expr_size(writer->node->open->bytes);
    return !grows || alter(ws, writer, (struct alteration){TRUNCATE, .size = end});
}

static struct expr *splice_in(struct expr *file, uint64_t offset, struct borrowed range)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    uint64_t size = expr_size(file), end = min_u64(offset + range.size, size);
    if (!weave_add(&builder, file, (struct cells){0, offset, 1}) ||
        !weave_add(&builder, overlay_skip_unwritten(range.bytes),
                   (struct cells){range.offset, range.size, 1}) ||
        !weave_add(&builder, file, (struct cells){end, size - end, 1}))
        return NULL;
    return weave_finish(&builder);
}

/* A crash would put a file that is being written in doubt, and with it every reference to it. */
static bool is_unfinished(const struct expr *bytes)
{
    for (size_t i = 0; i < bytes->staged_count; i++)
        if (bytes->staged_files[i]->open)
            return true;
    return false;
}

/* The overlay on top marks the file as being written, as any other write does. */
bool writer_refer(struct workspace *ws, struct writer *writer, struct borrowed range,
                  uint64_t offset)
{
    AUTO_GATE struct workspace *entered = workspace_await_gate(ws);
    if (!entered || !workspace_check_writable(ws))
        return false;
    struct expr *file = writer->node->open->bytes;
    if (offset > expr_size(file) || is_unfinished(range.bytes) || expr_is_suspect(file) ||
        expr_is_suspect(range.bytes))
        return FAIL_CODE(ENOTSUP);
    AUTO_EXPR struct expr *spliced = splice_in(overlay_skip_unwritten(file), offset, range);
    if (!spliced || spliced->depth > REFERENCE_DEPTH_MAX || expr_is_too_dear(spliced, 0))
        return FAIL_CODE(ENOTSUP);
    AUTO_HELD struct expr *held = expr_hold(spliced);
    if (!lay_overlay(ws, writer, spliced))
        return FAIL_CODE(ENOTSUP);
    const struct staged_file *staged = writer->node->open->bytes->staged;
    writer->staged_id = staged->id;
    note_write(ws, writer->node, staged);
    return true;
}
