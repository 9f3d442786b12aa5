#include "base/report.h"
#include "cli/cli.h"
#include "commit/commit.h"
#include "commit/plain.h"

static enum exit_status run(struct invocation *invocation)
{
    struct workspace *ws = plain_open(invocation->operands.items[0], &invocation->model);
    if (!ws)
        return exit_with(EXIT_BAD_SOURCE);
    progress_catch_interrupts();
    bool packed = commit(ws, (struct commit_request){.last = true});
    workspace_free(ws);
    return packed ? exit_saved(invocation, invocation->model.output) : exit_with(EXIT_EDITS_KEPT);
}

const struct command pack_command = {
    .name = "pack",
    .synopsis = "pack [--json] DIR OUTPUT [-o tree] [-o shard_size=SIZE]",
    .summary = "Build a model from a folder of NAME.bin and NAME.json files. Needs no FUSE.",
    .help = "An OUTPUT that ends in .safetensors is one file; any other is a model folder.\n"
            "  -o tree              read folders as the dots in names\n"
            "  -o shard_size=SIZE   shard a folder output, such as 5G or 500M\n"
            "\nExample:\n"
            "  stfs pack work edited-model -o shard_size=5G\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_PACK,
    .flags = "--json",
    .run = run,
};
