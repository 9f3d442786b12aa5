#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_with_globs(invocation, VERB_DISCARD, 1);
}

const struct command discard_command = {
    .name = "discard",
    .synopsis = "discard TARGET [GLOB...]",
    .summary = "Drop the staged edits, or restore just the matching tensors.",
    .help =
        "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
        "A GLOB matches tensor names; __metadata__ restores the metadata.\n"
        "\nExample:\n"
        "  stfs discard mnt 'model.layers.0.*'\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .run = run,
};
