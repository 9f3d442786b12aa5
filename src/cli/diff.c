#include "cli/reading.h"
#include "cli/target.h"
#include "format/quant/summary.h"
#include "listing/differences.h"
#include "open/damage.h"
#include "open/other_stages.h"

/* Whoever compares a model with its own mount is asking for just those edits. */
static bool is_mount_of(const char *given, const struct source *source)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    return find_mount_at(given, &mount) && !mount.read_only && path_real(real, source->path) &&
           str_eq(real, mount.source);
}

static struct source *open_side(const struct invocation *invocation, size_t side)
{
    const char *given = invocation->operands.items[side];
    struct source *source = open_as_staged(given, invocation->model.source);
    if (!source)
        return NULL;
    if (!is_mount_of(invocation->operands.items[!side], source))
        other_stages_tell(source, NULL);
    report_faults(source);
    quant_advise(source, "its codes and scales are compared as they are stored");
    if (!source->fault_counts[FAULT_DATA_MISSING])
        return source;
    error_set(EINVAL, "%s is incomplete, so it cannot be compared", source->path);
    source_unref(source);
    return NULL;
}

static void differences_free(struct differences *found)
{
    comparison_free(&found->by_name);
    comparison_free(&found->net);
}

static enum exit_status run(struct invocation *invocation)
{
    AUTO_SOURCE struct source *before = open_side(invocation, 0);
    AUTO_SOURCE struct source *after = before ? open_side(invocation, 1) : NULL;
    CLEANUP(differences_free) struct differences found = {before};
    AUTO_BUF struct buf out = {0};
    if (!after || !compare_models(&found.by_name, before, after))
        return exit_with(EXIT_BAD_SOURCE);
    if (invocation->sort)
        comparison_sort(&found.by_name);
    if (!compare_with_moves(&found.net, &found.by_name, before, after))
        return exit_with(EXIT_BAD_SOURCE);
    if (invocation->json)
        buf_differences_json(&out, &found);
    else
        buf_differences_text(&out, &found, invocation->request.fold);
    return exit_printing(&out, comparison_is_empty(&found.by_name) ? EXIT_OK : EXIT_FINDINGS);
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "diff [--json] [--sort] [--fold] A B [-o OPTIONS]",
    .summary = "List the tensors and metadata in which two models differ, and by how much.",
    .help = "Each is a SOURCE, or a mountpoint with its staged edits. Exits 1 if they differ.\n"
            "A tensor that has only another name is listed as moved.\n" FOLD_HELP
            "  --sort        put the largest error first, by relative L2\n"
            "  -o variant=V  take a folder's weights of that variant, such as fp16\n"
            "  -o key=NAME   the top-level key of a checkpoint that holds the model; key= for all\n"
            "  -o untie      compare a checkpoint's tied tensors in full\n"
            "  -o dequantize[=DTYPE]\n"
            "                compare a quantised model as the dense one\n"
            "\nExample:\n"
            "  stfs diff model.safetensors mnt\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_READ,
    .flags = "--json --sort --fold --no-fold",
    .run = run,
};
