#include <unistd.h>

#include "cli/reading.h"
#include "cli/target.h"
#include "control/diff.h"
#include "format/quant_summary.h"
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
    quant_advise(source, DIFF_OF_CODES);
    if (!source->fault_counts[FAULT_DATA_MISSING])
        return source;
    error_set(EINVAL, "%s is incomplete, so it cannot be compared", source->path);
    source_unref(source);
    return NULL;
}

/*
 * A daemon compares its model as it has opened it, with its own rights. It must not read its own
 * mount, where it could wait for itself.
 */
static bool find_daemon(const struct invocation *invocation, size_t side, struct mount_entry *mount)
{
    char other[PATH_MAX];
    if (invocation->model.source.dequantize ||
        !find_mount_at(invocation->operands.items[side], mount))
        return false;
    bool has_both =
        path_real(other, invocation->operands.items[!side]) && path_within(other, mount->point);
    return !has_both && mount->owner == geteuid() && !mount_is_stale(mount);
}

static enum exit_status diff_in_daemon(struct invocation *invocation, size_t other_side,
                                       const struct mount_entry *mount)
{
    struct request *request = &invocation->request;
    char path[PATH_MAX];
    /* This tells the user of the other model, and refuses one that is incomplete. */
    AUTO_SOURCE struct source *other = open_side(invocation, other_side);
    if (!other || !path_in_real_folder(path, other->path) ||
        !VEC_PUSH(&request->arguments[other_side ? DIFF_AFTER : DIFF_BEFORE], path))
        return exit_with(EXIT_BAD_SOURCE);
    request->opening = invocation->model.source;
    return run_on_mount(mount, request);
}

static enum exit_status run(struct invocation *invocation)
{
    struct mount_entry mount;
    for (size_t side = 2; side--;)
        if (find_daemon(invocation, side, &mount))
            return diff_in_daemon(invocation, !side, &mount);
    AUTO_SOURCE struct source *before = open_side(invocation, 0);
    AUTO_SOURCE struct source *after = before ? open_side(invocation, 1) : NULL;
    AUTO_BUF struct buf out = {0};
    if (!after)
        return exit_with(EXIT_BAD_SOURCE);
    return exit_printing(&out,
                         diff_models(&before->model, &after->model, &invocation->request, &out));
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
    .flags = "--json --fold --no-fold",
    .parameters = {[DIFF_SORT] = {"--sort", PARAMETER_SWITCH}},
    .run = run,
};
