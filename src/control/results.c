#include "control/results.h"

#include "base/text.h"
#include "listing/moves.h"

static void end_json(struct buf *out, const struct request *request)
{
    buf_printf(out, ", \"dry_run\": %s}\n", request->dry_run ? "true" : "false");
}

static void add_cast_json(struct buf *out, const struct cast_result *result)
{
    const struct cast_report *report = &result->report;
    buf_str(out, "\"cast\": ");
    buf_json_list(out, &result->names);
    buf_printf(out,
               ", \"dtype\": \"%s\", \"overflowed\": %" PRIu64 ", \"underflowed\": %" PRIu64
               ", \"left_alone\": %zu",
               report->to->name, report->losses.overflowed, report->losses.underflowed,
               report->left_alone);
}

void buf_cast_result(struct buf *out, const struct request *request,
                     const struct cast_result *result)
{
    if (!request->json) {
        buf_cast_report(out, &result->report, request->dry_run ? CAST_ONLY_TRIED : CAST_STAGED);
        return;
    }
    buf_char(out, '{');
    add_cast_json(out, result);
    end_json(out, request);
}

static void add_discard_json(struct buf *out, const struct restoration *names)
{
    buf_str(out, "{\"restored\": [");
    VEC_EACH (restored, &names->restored)
        buf_json_item(out, restored->name);
    buf_str(out, "], \"dropped\": ");
    buf_json_list(out, &names->dropped);
}

static void add_discard_text(struct buf *out, const struct discard_result *result, bool fold)
{
    struct row_style style = {"restored", fold, " from "};
    AUTO_ROWS struct rows plain = {0};
    AUTO_ROWS struct rows moved = {0};
    VEC_EACH (restored, &result->names.restored)
        rows_add(fold && restored->from ? &moved : &plain,
                 (struct fold_entry){restored->name, restored->from});
    buf_rows(out, style, &plain);
    buf_moves(out, style, &moved, &result->source->model);
    buf_name_rows(out, (struct row_style){"dropped", fold}, &result->names.dropped);
}

void buf_discard_result(struct buf *out, const struct request *request,
                        const struct discard_result *result)
{
    const struct restoration *names = &result->names;
    if (request->json) {
        add_discard_json(out, names);
        end_json(out, request);
        return;
    }
    if (request->dry_run && (names->restored.count || names->dropped.count))
        buf_str(out, "without -n, these would be restored or dropped:\n");
    add_discard_text(out, result, request->fold);
    if (!names->restored.count && !names->dropped.count)
        buf_str(out, "no tensor differs from the source\n");
}

void buf_conversion_json(struct buf *out, const struct buf *path, const struct cast_result *cast)
{
    out->failed |= path->failed;
    buf_str(out, "{\"saved\": ");
    if (path->length)
        buf_json_string(out, path->data);
    else
        buf_str(out, "null");
    if (cast) {
        buf_str(out, ", ");
        add_cast_json(out, cast);
    }
    buf_str(out, "}\n");
}

void buf_saved_json(struct buf *out, const struct buf *path)
{
    buf_conversion_json(out, path, NULL);
}

static void add_steps_json(struct buf *out, const listed_steps *steps)
{
    buf_char(out, '[');
    VEC_EACH (step, steps) {
        buf_json_separator(out);
        buf_printf(out, "{\"step\": %" PRIu64 ", \"program\": ", step->number);
        buf_json_string(out, step->program);
        buf_str(out, ", \"summary\": ");
        buf_json_string(out, step->summary);
        buf_char(out, '}');
    }
    buf_char(out, ']');
}

static void add_step_line(struct buf *out, const struct listed_step *step)
{
    enum { PROGRAM_WIDTH = 8 };
    buf_printf(out, "%4" PRIu64 "  ", step->number);
    size_t start = out->length;
    buf_printable(out, step->program);
    buf_fill(out, ' ', 2 + PROGRAM_WIDTH - (size_t)min_u64(out->length - start, PROGRAM_WIDTH));
    buf_printable(out, step->summary);
    buf_char(out, '\n');
}

void buf_step_log(struct buf *out, const struct request *request, const struct step_log *log)
{
    if (request->json) {
        buf_str(out, "{\"steps\": ");
        add_steps_json(out, &log->done);
        buf_printf(out, ", \"forgotten\": %" PRIu64 ", \"undone\": ", log->forgotten);
        add_steps_json(out, &log->undone);
        buf_str(out, "}\n");
        return;
    }
    if (log->forgotten)
        buf_printf(out, "the edits up to step %" PRIu64 " are staged, but cannot be undone\n",
                   log->forgotten);
    else if (!log->done.count)
        buf_str(out, "no steps since the last commit\n");
    VEC_EACH (step, &log->done)
        add_step_line(out, step);
    if (log->undone.count)
        buf_str(out, "undone, and ready for `stfs redo`:\n");
    VEC_EACH (step, &log->undone)
        add_step_line(out, step);
}

void buf_undo_result(struct buf *out, const struct request *request, const struct step_log *moved)
{
    bool undoing = request->verb == VERB_UNDO;
    const listed_steps *steps = undoing ? &moved->undone : &moved->done;
    if (request->json) {
        buf_printf(out, "{\"%s\": ", undoing ? "undone" : "redone");
        add_steps_json(out, steps);
        end_json(out, request);
        return;
    }
    const char *would = undoing ? "would undo" : "would redo", *did = undoing ? "undid" : "redid";
    buf_printf(out, "%s %zu step%s%s\n", request->dry_run ? would : did, steps->count,
               plural(steps->count), steps->count ? ":" : "");
    VEC_EACH (step, steps)
        add_step_line(out, step);
}
