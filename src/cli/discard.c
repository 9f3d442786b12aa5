#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    struct request request = {VERB_DISCARD};
    request.globs.items = invocation->operands.items + 1;
    request.globs.count = invocation->operands.count - 1;
    return run_on_target(invocation, request);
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
    .takes = TAKES_MODEL_OPTIONS,
    .run = run,
};
