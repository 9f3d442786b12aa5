#include "base/report.h"
#include "cli/cast.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "commit/commit.h"
#include "control/results.h"
#include "review/carrying.h"

static bool read_cast_options(struct invocation *invocation, struct cast_result *cast)
{
    const struct request *request = &invocation->request;
    if (!invocation->dtype && (request->globs.count || request->excepts.count))
        return FAIL(EINVAL, "--only and --except choose what --dtype casts, so they need it; to "
                            "leave tensors out, remove them in a mount or after `stfs unpack`");
    if (!invocation->dtype)
        return true;
    cast->report.to = find_cast_dtype(invocation->dtype);
    return cast->report.to && translate_choice_paths(invocation);
}

/* Nothing of it is staged on disk, so a conversion that is cut short leaves no edits behind. */
static enum exit_status cast_in_memory(struct workspace *ws, const struct request *request,
                                       struct cast_result *cast)
{
    struct choice choice = {&request->globs, &request->excepts};
    if (stage_is_attached(&ws->stage)) {
        notice("%s holds edits that are bound for this output; choose another output",
               ws->stage.folder);
        return EXIT_EDITS_KEPT;
    }
    ws->keeps_no_journal = true;
    if (cast_tensors(ws, &choice, cast))
        return EXIT_OK;
    bool matches_nothing = last_error()->code == ENOENT && !choice_is_everything(&choice);
    return exit_with(matches_nothing ? EXIT_USAGE : EXIT_EDITS_KEPT);
}

static enum exit_status save(struct original *original, bool json, const struct cast_result *cast)
{
    AUTO_BUF struct buf saved = {0};
    AUTO_BUF struct buf out = {0};
    if (!commit(original->ws, (struct commit_request){.last = true,
                                                      .unattended = true,
                                                      .saved = &saved,
                                                      .check_source = original_check_unedited,
                                                      .context = original}))
        return exit_with(EXIT_EDITS_KEPT);
    if (json)
        buf_conversion_json(&out, &saved, cast);
    else if (cast)
        buf_cast_report(&out, &cast->report, CAST_WRITTEN);
    if (cast)
        cast_report_warn(&cast->report, CAST_WRITTEN);
    return exit_printing(&out, EXIT_OK);
}

static enum exit_status run(struct invocation *invocation)
{
    CLEANUP(cast_result_free) struct cast_result result = {0};
    struct cast_result *cast = invocation->dtype ? &result : NULL;
    if (!read_cast_options(invocation, &result))
        return exit_with(EXIT_USAGE);
    struct original original;
    enum exit_status status = original_open(&original, invocation, true);
    if (status != EXIT_OK)
        return status;
    if (!carrying_check_globs(original.ws, NULL, &invocation->model.carry)) {
        workspace_close(original.ws);
        return exit_with(EXIT_USAGE);
    }
    progress_catch_interrupts();
    if (cast)
        status = cast_in_memory(original.ws, &invocation->request, cast);
    if (status == EXIT_OK)
        status = save(&original, invocation->json, cast);
    workspace_close(original.ws);
    return status;
}

const struct command convert_command = {
    .name = "convert",
    .synopsis = "convert [--json] SOURCE OUTPUT [--dtype DTYPE] [-o OPTIONS]",
    .summary = "Write any source as a new safetensors file or model folder. Needs no FUSE.",
    .help = "An OUTPUT that ends in .safetensors is one file; any other is a model folder,\n"
            "new or empty. An ending such as .gguf or .pt is refused, unless a / follows it.\n"
            "A mountpoint is written with its staged edits, and stays as it is.\n"
            "  --dtype DTYPE        cast the floating-point tensors, as `stfs cast` does\n"
            "  --only GLOB          cast just the matching tensors; it can be repeated\n"
            "  --except GLOB        copy the matching tensors as they are; it can be repeated\n"
            "  -o shard_size=SIZE   reshard a folder output, such as 5G or 500M\n"
            "  -o carry=GLOB        with a folder as the output: also copy the matching files\n"
            "  -o accept=KINDS      save despite warnings of these kinds, such as config+values\n"
            "  -o repair            write a valid model from a damaged one, without what is lost\n"
            "  -o variant=NAME      take a folder's weights of that variant, such as fp16\n"
            "  -o key=NAME          the top-level key of a checkpoint that holds the model\n"
            "                       (default: state_dict, if it has one); key= takes everything\n"
            "  -o untie             store a checkpoint's tied tensors in full\n"
            "  -o dequantize[=DTYPE]\n"
            "                       write a quantised model as the dense one\n"
            "\nExample:\n"
            "  stfs convert sd-v1-4.ckpt sd-v1-4.safetensors\n"
            "  stfs convert gpt2 gpt2-bf16 --dtype bf16\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_CONVERT,
    .flags = "--json --dtype --only --except",
    .run = run,
};
