#include "base/report.h"
#include "cli/cli.h"
#include "commit/commit.h"

static enum exit_status run(struct invocation *invocation)
{
    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_CONVERT};
    struct workspace *ws = workspace_open(&opening);
    if (!ws)
        return exit_unopened(&opening);
    progress_catch_interrupts();
    enum exit_status status = commit(ws, (struct commit_request){.last = true, .unattended = true})
                                  ? EXIT_OK
                                  : exit_with(EXIT_EDITS_KEPT);
    workspace_close(ws);
    return status;
}

const struct command convert_command = {
    .name = "convert",
    .synopsis = "convert SOURCE OUTPUT [-o OPTIONS]",
    .summary = "Write any source as a new safetensors file or model folder. Needs no FUSE.",
    .help = "An OUTPUT that ends in .safetensors is one file; any other is a model folder,\n"
            "new or empty. An ending such as .gguf or .pt is refused, unless a / follows it.\n"
            "  -o shard_size=SIZE   reshard a folder output, such as 5G or 500M\n"
            "  -o repair            write a valid model from a damaged one, without what is lost\n"
            "  -o key=NAME          the top-level key of a checkpoint that holds the model\n"
            "                       (default: state_dict, if it has one); key= takes everything\n"
            "  -o untie             store a checkpoint's tied tensors in full\n"
            "\nExample:\n"
            "  stfs convert sd-v1-4.ckpt sd-v1-4.safetensors\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_CONVERT,
    .run = run,
};
