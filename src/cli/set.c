#include "cli/folding.h"
#include "cli/target.h"

static enum exit_status run(struct invocation *invocation)
{
    return run_with_operands(invocation, VERB_SET);
}

const struct command set_command = {
    .name = "set",
    .synopsis = "set [-n] [--json] TARGET NAME PART... [--axis N] [--except GLOB]...",
    .summary = "Stage a tensor, new or not, that is made of parts of others.",
    .help = "A PART is a tensor, or TENSOR@SELECTOR. A selector is an index as in NumPy (5, 0:8,\n"
            ":,0:768), ranges joined by + (:,0:64+128:), T for a transpose, or several of these\n"
            "with @ between them. {} stands for the same text in NAME and all PARTs, for every\n"
            "tensor that the first PART matches. No bytes are copied until the commit.\n"
            "  --axis N        join the PARTs along this axis (default 0; -1 is the last)\n"
            "  --except GLOB   skip the matching tensors of the first PART; it can be repeated\n"
            "  -n, --dry-run   only say what would change\n" FOLD_HELP "\nExamples:\n"
            "  stfs set mnt '{}.down_proj.weight' '{}.down_proj.weight@:,0:1024'\n"
            "  stfs set mnt '{}.qkv.weight' '{}.q.weight' '{}.k.weight' '{}.v.weight'\n",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --axis --fold --no-fold",
    .stages_edits = true,
    .run = run,
};
