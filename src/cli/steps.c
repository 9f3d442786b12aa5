/* The commands that look at the steps since the last commit, or move among them. */
#include "base/text.h"
#include "cli/target.h"

#define TARGET_HELP \
    "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"

static enum exit_status run_log(struct invocation *invocation)
{
    return run_on_target(invocation, VERB_LOG);
}

static bool read_count(struct invocation *invocation)
{
    struct request *request = &invocation->request;
    if (invocation->operands.count < 2) {
        request->count = request->has_to_step ? 0 : 1;
        return true;
    }
    const char *text = invocation->operands.items[1];
    if (request->has_to_step)
        return FAIL(EINVAL, "give either a number of steps or --to STEP, not both");
    if (!parse_u64(text, &request->count) || !request->count)
        return FAIL(EINVAL, "\"%s\" is not a number of steps, which starts at 1", text);
    return true;
}

static enum exit_status run_undo(struct invocation *invocation)
{
    if (!read_count(invocation))
        return exit_with(EXIT_USAGE);
    return run_on_target(invocation, VERB_UNDO);
}

static enum exit_status run_redo(struct invocation *invocation)
{
    if (!read_count(invocation))
        return exit_with(EXIT_USAGE);
    return run_on_target(invocation, VERB_REDO);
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
    .run = run_log,
};

const struct command undo_command = {
    .name = "undo",
    .synopsis = "undo [-n] [--json] TARGET [N | --to STEP]",
    .summary = "Take back the last N steps (default: one).",
    .help = TARGET_HELP
    "  --to STEP       take back all steps after STEP, as `stfs log` numbers them;\n"
    "                  0 is the source\n"
    "  -n, --dry-run   only say what would be taken back\n"
    "\nExample:\n"
    "  stfs undo mnt\n",
    .min_operands = 1,
    .max_operands = 2,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --to",
    .stages_edits = true,
    .run = run_undo,
};

const struct command redo_command = {
    .name = "redo",
    .synopsis = "redo [-n] [--json] TARGET [N]",
    .summary = "Make N undone steps again (default: one). A new edit ends that chance.",
    .help = TARGET_HELP "  -n, --dry-run   only say what would be made again\n"
                        "\nExample:\n"
                        "  stfs redo mnt 2\n",
    .min_operands = 1,
    .max_operands = 2,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .stages_edits = true,
    .run = run_redo,
};
