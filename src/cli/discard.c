#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_with_globs(invocation, VERB_DISCARD, 1);
}

const struct command discard_command = {
    .name = "discard",
    .synopsis = "discard [-n] [--json] [--fold] TARGET [GLOB...] [--except GLOB]...",
    .summary = "Drop the staged edits, or restore just the matching tensors.",
    .help =
        "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
        "The GLOB __metadata__ restores the metadata, and one such as .as/model/config.json a "
        "file.\n" FOLD_HELP GLOB_HELP "\nExample:\n"
        "  stfs discard mnt 'model.layers.0.*'\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .stages_edits = true,
    .run = run,
};
