#include "base/report.h"
#include "cli/serving.h"
#include "commit/copy.h"
#include "commit/plain.h"

static bool load(struct draft *draft, const char *folder, const char *output)
{
    gate_enter(&draft->guard);
    bool loaded = plain_load(draft, folder, output);
    gate_leave(&draft->guard);
    return loaded;
}

/* The files of a mount do not show its warnings, so its daemon has to be asked. */
static enum exit_status ask_leave(const struct invocation *invocation, const char *output)
{
    struct mount_entry mount;
    AUTO_BUF struct buf answer = {0};
    struct request request = {VERB_LIVE_MODEL, .output = output,
                              .shard_size = invocation->model.shard_size,
                              .accepted = invocation->model.accepted};
    if (!find_mount_at(invocation->operands.items[0], &mount) || mount.read_only)
        return EXIT_OK;
    return ask_mount(&mount, &request, &answer);
}

static enum exit_status run(struct invocation *invocation)
{
    const struct model_options *options = &invocation->model;
    char output[PATH_MAX];
    CLEANUP(locks_release) struct locks locks = {0};
    CLEANUP(draft_free) struct draft draft;
    if (!draft_init(&draft, options->tree) || !path_in_real_folder(output, options->output) ||
        !load(&draft, invocation->operands.items[0], output))
        return exit_with(EXIT_BAD_SOURCE);
    enum exit_status status = ask_leave(invocation, output);
    if (status != EXIT_OK)
        return status;
    progress_catch_interrupts();
    struct setup setup = {options, "", .output = output, .output_state = OUTPUT_PENDING};
    bool packed = locks_take(&locks, output)
                      ? copy_draft(setup, &draft, (struct copy_request){review_destination(setup)})
                      : fail_as_unsaved(output);
    return packed ? exit_saved(invocation, options->output) : exit_with(EXIT_EDITS_KEPT);
}

const struct command pack_command = {
    .name = "pack",
    .synopsis = "pack [--json] DIR OUTPUT [-o tree] [-o shard_size=SIZE]",
    .summary = "Build a model from a folder of NAME.bin and NAME.json files. Needs no FUSE.",
    .help = "An OUTPUT that ends in .safetensors or .gguf is one file; any other is a folder.\n"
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
