#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_on_target(invocation, VERB_STATUS);
}

const struct command status_command = {
    .name = "status",
    .synopsis = "status [--json] [--fold] TARGET",
    .summary = "List the staged changes, and the problems that would block a commit.",
    .help =
        "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
        "Exits 1 if a mount has problems, and 5 if an unmounted SOURCE still has staged "
        "edits.\n" FOLD_HELP "\nExample:\n"
        "  fusermount3 -u mnt && stfs status model.safetensors   # waits; 0 if it was saved\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_EDIT,
    .flags = "--json --fold --no-fold",
    .run = run,
};
