#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_on_target(invocation, (struct request){VERB_COMMIT, .force = invocation->force});
}

const struct command commit_command = {
    .name = "commit",
    .synopsis = "commit [--force] TARGET [-o output=PATH]",
    .summary = "Save the staged edits without unmounting.",
    .help =
        "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
        "  --force          commit even if every tensor was removed; with output=, also if\n"
        "                   the source was touched since the edits were staged\n"
        "  -o output=PATH   save there instead, now and from now on; the source stays as it is\n"
        "\nExample:\n"
        "  stfs commit mnt -o output=/big/disk/edited.safetensors\n",
    .min_operands = 1,
    .max_operands = 1,
    .takes = TAKES_FORCE | TAKES_MODEL_OPTIONS,
    .run = run,
};
