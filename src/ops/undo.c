/* `log`, `undo` and `redo`: listing the steps since the last commit, and moving among them. */
#include "base/text.h"
#include "draft/undo_effects.h"
#include "ops/edit.h"
#include "workspace/command.h"

enum { COUNT, TO_STEP };

static const struct step *step_numbered(const struct history *history, uint64_t number)
{
    uint64_t last = history_last_number(history);
    if (number <= last)
        return &history->done.items[history->done.count - 1 - (last - number)];
    return &history->undone.items[history->undone.count - (number - last)];
}

static void add_step_line(struct buf *out, uint64_t number, const char *program,
                          const char *summary)
{
    enum { PROGRAM_WIDTH = 8 };
    buf_printf(out, "%4" PRIu64 "  ", number);
    size_t start = out->length;
    buf_printable(out, program);
    buf_fill(out, ' ', 2 + PROGRAM_WIDTH - (size_t)min_u64(out->length - start, PROGRAM_WIDTH));
    buf_printable(out, summary);
    buf_char(out, '\n');
}

/* Appends the `count` steps that follow the step `after`: as lines, or with a key as JSON. */
static void add_steps(struct buf *out, const char *key, struct workspace *ws, uint64_t after,
                      uint64_t count)
{
    AUTO_BUF struct buf summary = {0};
    if (key)
        json_begin_list(out, key);
    for (uint64_t number = after + 1; number <= after + count; number++) {
        const struct step *step = step_numbered(workspace_history(ws), number);
        buf_truncate(&summary, 0);
        buf_step_summary(&summary, step, workspace_draft(ws));
        if (!buf_ok(&summary)) {
            out->failed = true;
        } else if (key) {
            json_begin_object(out, NULL);
            json_put_count(out, "step", number);
            json_put_text(out, "program", step->program);
            json_put_text(out, "summary", summary.data);
            json_end_object(out);
        } else {
            add_step_line(out, number, step->program, summary.data);
        }
    }
    if (key)
        json_end_list(out);
}

static void add_log_json(struct buf *out, struct workspace *ws)
{
    const struct history *history = workspace_history(ws);
    json_begin_object(out, NULL);
    add_steps(out, "steps", ws, history->forgotten, history_undoable(history));
    json_put_count(out, "forgotten", history->forgotten);
    add_steps(out, "undone", ws, history_last_number(history), history->undone.count);
    json_end_line(out);
}

static void add_log_text(struct buf *out, struct workspace *ws)
{
    const struct history *history = workspace_history(ws);
    if (history->forgotten)
        buf_printf(out, "the edits up to step %" PRIu64 " are staged, but cannot be undone\n",
                   history->forgotten);
    else if (!history_undoable(history))
        buf_str(out, "no steps since the last commit\n");
    add_steps(out, NULL, ws, history->forgotten, history_undoable(history));
    if (history->undone.count)
        buf_str(out, "undone, and ready for `stfs redo`:\n");
    add_steps(out, NULL, ws, history_last_number(history), history->undone.count);
}

static enum exit_status answer_log(struct workspace *ws, const struct request *request,
                                   struct buf *out)
{
    if (!command_begin(ws))
        return exit_with(EXIT_EDITS_KEPT);
    (request->json ? add_log_json : add_log_text)(out, ws);
    command_end(ws);
    return buf_ok(out) ? EXIT_OK : exit_with(EXIT_EDITS_KEPT);
}

/* The number of steps, or with --to the step to go back to. */
static bool read_number(const struct request *request, uint64_t *number)
{
    const char *count = request_argument(request, COUNT), *to = request_argument(request, TO_STEP);
    if (to && !parse_u64(to, number))
        return REFUSE("--to: \"%s\" is not a whole number from 0 up", to);
    if (!count == !to)
        return REFUSE("give either a number of steps or --to STEP, not both");
    if (count && (!parse_u64(count, number) || !*number))
        return REFUSE("\"%s\" is not a number of steps, which starts at 1", count);
    return true;
}

/* The default is spelled out, so that a daemon never takes a missing number for another. */
static bool prepare(struct request *request)
{
    uint64_t number;
    bool has_number = request_argument(request, COUNT) || request_argument(request, TO_STEP);
    return has_number ? read_number(request, &number) : VEC_PUSH(&request->arguments[COUNT], "1");
}

static bool fail_as_too_far_back(const struct workspace *ws)
{
    const struct history *history = workspace_history(ws);
    size_t kept = history_undoable(history);
    if (kept)
        error_set(EINVAL, "only %zu step%s can be undone", kept, plural(kept));
    else
        error_set(EINVAL, "there is no step to undo");
    error_blame(ERROR_REQUEST);
    if (!history->forgotten)
        return false;
    return FAIL_HINT("%s; `stfs discard` still restores any tensor as the source has it",
                     workspace_options(ws)->history_limit
                         ? "the history has given up the earlier ones to stay within its bound"
                         : "the history is off");
}

static bool move_by(struct edit *edit, enum effect_type direction, uint64_t count)
{
    struct workspace *ws = edit->ws;
    bool undoing = direction == EFFECT_UNDO, dry_run = edit->request->dry_run;
    const char *would = undoing ? "would undo" : "would redo", *did = undoing ? "undid" : "redid";
    const char *key = undoing ? "undone" : "redone";
    if (!edit->request->json)
        buf_printf(edit->out, "%s %" PRIu64 " step%s%s\n", dry_run ? would : did, count,
                   plural(count), count ? ":" : "");
    add_steps(edit->out, edit->request->json ? key : NULL, ws,
              history_last_number(workspace_history(ws)) - (undoing ? count : 0), count);
    if (!count)
        return true;
    if (!buf_ok(edit->out) || !command_check_may_edit(ws) ||
        !undo_effects(&edit->change, workspace_history(ws), edit->draft, direction, count))
        return false;
    return dry_run || command_apply_undo(ws, &edit->change);
}

static bool undo(struct edit *edit)
{
    const struct history *history = workspace_history(edit->ws);
    uint64_t number, last = history_last_number(history);
    bool is_a_step = request_argument(edit->request, TO_STEP);
    if (!read_number(edit->request, &number))
        return false;
    if (is_a_step && number > last)
        return REFUSE("there is no step %" PRIu64 " to go back to; `stfs log` lists them", number);
    uint64_t count = is_a_step ? last - number : number;
    if (count > history_undoable(history))
        return fail_as_too_far_back(edit->ws);
    return move_by(edit, EFFECT_UNDO, count);
}

static bool redo(struct edit *edit)
{
    size_t undone = workspace_history(edit->ws)->undone.count;
    uint64_t count;
    if (!read_number(edit->request, &count))
        return false;
    if (!undone)
        return REFUSE("there is no undone step to redo");
    if (count > undone)
        return REFUSE("only %zu step%s can be redone", undone, plural(undone));
    return move_by(edit, EFFECT_REDO, count);
}

const struct command log_command = {
    .name = "log",
    .synopsis = "log [--json] TARGET",
    .summary = "List the steps since the last commit, oldest first.",
    .help =
        TARGET_HELP "A step is one stfs command, or the changes that one process makes in a row.\n"
                    "\nExample:\n"
                    "  stfs log mnt\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_EDIT,
    .flags = "--json",
    .answer = answer_log,
};

const struct command undo_command = {
    .name = "undo",
    .synopsis = "undo [-n] [--json] TARGET [N | --to STEP]",
    .summary = "Take back the last N steps (default: one).",
    .help = TARGET_HELP
    "  --to STEP       take back all steps after STEP, as `stfs log` numbers them;\n"
    "                  0 is the source\n"
    "  -n, --dry-run   only say what would be taken back\n" COMMIT_HELP "\nExample:\n"
    "  stfs undo mnt\n",
    .min_operands = 1,
    .max_operands = 2,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .parameters = {[COUNT] = {"N"}, [TO_STEP] = {"--to"}},
    .prepare = prepare,
    .edit = undo,
    .goes_back = true,
};

const struct command redo_command = {
    .name = "redo",
    .synopsis = "redo [-n] [--json] TARGET [N]",
    .summary = "Make N undone steps again (default: one). A new edit ends that chance.",
    .help = TARGET_HELP "  -n, --dry-run   only say what would be made again\n" COMMIT_HELP
                        "\nExample:\n"
                        "  stfs redo mnt 2\n",
    .min_operands = 1,
    .max_operands = 2,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .parameters = {[COUNT] = {"N"}},
    .prepare = prepare,
    .edit = redo,
    .goes_back = true,
};
