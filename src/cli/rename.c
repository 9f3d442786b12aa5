#include "cli/folding.h"
#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_with_operands(invocation, VERB_RENAME);
}

const struct command rename_command = {
    .name = "rename",
    .synopsis = "rename [-n] [--json] TARGET REGEX REPLACEMENT [--except GLOB]...",
    .summary = "Stage new names for all matching tensors and ties at once.",
    .help =
        "The first match of REGEX in each name is replaced, and \\1 stands for its first group.\n"
        "REGEX is as for `sed -E`, with \\d for a digit. If two names would collide, nothing\n"
        "is renamed.\n"
        "  --except GLOB   leave the matching names alone; it can be repeated\n"
        "  -n, --dry-run   only say what would change\n" FOLD_HELP "\nExamples:\n"
        "  stfs rename mnt '^_orig_mod\\.' ''\n"
        "  stfs rename mnt '^h\\.(\\d+)\\.' 'model.layers.\\1.'\n",
    .min_operands = 3,
    .max_operands = 3,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .stages_edits = true,
    .run = run,
};
