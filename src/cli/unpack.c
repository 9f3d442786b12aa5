#include "base/report.h"
#include "cli/reading.h"
#include "commit/plain.h"

static enum exit_status run(struct invocation *invocation)
{
    AUTO_COPIED struct copied copied = {0};
    invocation->model.read_only = true;
    enum exit_status status = copied_open(&copied, invocation, false);
    if (status != EXIT_OK)
        return status;
    progress_catch_interrupts();
    /* The files that are open stay as they are, and no others are read. */
    bool unpacked =
        copied_check_unedited(&copied) &&
        plain_unpack(copied.original.source, invocation->model.tree, invocation->operands.items[1]);
    return unpacked ? exit_saved(invocation, invocation->operands.items[1])
                    : exit_with(EXIT_EDITS_KEPT);
}

const struct command unpack_command = {
    .name = "unpack",
    .synopsis = "unpack [--json] SOURCE DIR [-o tree]",
    .summary = "Write the files that a mount would show into a plain folder. Needs no FUSE.",
    .help = "A mountpoint is unpacked with its staged edits.\n"
            "  -o tree       turn the dots in names into folders\n"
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
