#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_on_target(invocation, VERB_COMMIT);
}

const struct command commit_command = {
    .name = "commit",
    .synopsis = "commit [--json] [--force] TARGET [-o OPTIONS]",
    .summary = "Save the staged edits without unmounting.",
    .help =
        "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
        "  --force              commit even if every tensor was removed; with output=, also if\n"
        "                       the source was touched since the edits were staged, or to save\n"
        "                       what can be read of a damaged stage\n"
        "  -o output=PATH       save there instead, now and from now on; the source stays\n"
        "  -o shard_size=SIZE   with a folder as the output: reshard it, such as 5G or 500M\n"
        "  -o carry=GLOB        with a folder as the output: also copy the matching files\n"
        "  -o accept=KINDS      save despite warnings of these kinds, such as config+values\n"
        "  -o backup            keep each file that this commit replaces as FILE.bak\n"
        "  -o inplace           write only the changed bytes, into the file itself\n"
        "\nExample:\n"
        "  stfs commit mnt -o output=/big/disk/edited.safetensors\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_SAVE,
    .flags = "--force --json --fold --no-fold",
    .run = run,
};
