#include "base/report.h"
#include "cli/cli.h"
#include "commit/plain.h"

static enum exit_status run(struct invocation *invocation)
{
    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_CONVERT};
    opening.options.read_only = true;
    struct workspace *ws = workspace_open(&opening);
    if (!ws)
        return exit_unopened(&opening);
    progress_catch_interrupts();
    bool unpacked = plain_unpack(ws, invocation->operands.items[1]);
    workspace_close(ws);
    return unpacked ? exit_saved(invocation, invocation->operands.items[1])
                    : exit_with(EXIT_EDITS_KEPT);
}

const struct command unpack_command = {
    .name = "unpack",
    .synopsis = "unpack [--json] SOURCE DIR [-o tree]",
    .summary = "Write the files that a mount would show into a plain folder. Needs no FUSE.",
    .help = "  -o tree       turn the dots in names into folders\n"
            "  -o repair     unpack the complete tensors of an incomplete model\n"
            "  -o variant=V  take a folder's weights of that variant, such as fp16\n"
            "  -o key=NAME   the top-level key of a checkpoint that holds the model; key= for all\n"
            "  -o untie      unpack a checkpoint's tied tensors in full, not as symlinks\n"
            "  -o dequantize[=DTYPE]\n"
            "                unpack a quantised model as the dense one\n"
            "\nExample:\n"
            "  stfs unpack model.safetensors work\n"
            "  rm work/model_ema.*\n"
            "  stfs pack work small.safetensors\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_UNPACK,
    .flags = "--json",
    .run = run,
};
