#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/reading.h"
#include "cli/target.h"
#include "control/diff.h"
#include "family/aligned.h"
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

/* A daemon compares its model as it has opened it, with its own rights. */
static bool find_daemon(const struct invocation *invocation, size_t side, struct mount_entry *mount)
{
    return !invocation->model.source.dequantize &&
           find_mount_at(invocation->operands.items[side], mount) && mount->owner == geteuid();
}

/* A daemon could wait for itself if it read its own mount. */
static bool name_for_daemon(PATH_OUT(path), const struct source *other,
                            const struct mount_entry *mount)
{
    VEC_EACH (shard, &other->shards)
        if (shard->status.st_dev == makedev(mount->major, mount->minor))
            return false;
    if (!path_real(path, other->path) || path_within(path, mount->point))
        return false;
    return path_in_real_folder(path, other->path);
}

/* From a container it may be out of reach, or have another file at that path. */
static bool daemon_finds(const char *path, const struct mount_entry *mount)
{
    AUTO_BUF struct buf identity = {0};
    if (!buf_identity(&identity, path))
        return false;
    const char *words[] = {path, identity.data};
    return mount_answers(mount, &(struct request){VERB_SAME_FILE, .arguments = {{words, 2}}}, NULL);
}

static enum exit_status diff_with_gguf(const struct invocation *invocation)
{
    AUTO_SOURCE struct source *before = open_side(invocation, 0);
    AUTO_SOURCE struct source *after = before ? open_side(invocation, 1) : NULL;
    AUTO_MODEL struct model first = {0};
    AUTO_MODEL struct model second = {0};
    AUTO_BUF struct buf out = {0};
    if (!after ||
        !(source_is_gguf(after) ? align_with_gguf(&first, &second, &before->model, &after->model)
                                : align_with_gguf(&second, &first, &after->model, &before->model)))
        return exit_with(EXIT_BAD_SOURCE);
    return exit_printing(&out, diff_models(&first, &second, &invocation->request, &out));
}

static enum exit_status run(struct invocation *invocation)
{
    struct request *request = &invocation->request;
    struct mount_entry mount;
    char path[PATH_MAX];
    if (names_a_gguf(invocation->operands.items[0]) != names_a_gguf(invocation->operands.items[1]))
        return diff_with_gguf(invocation);
    bool serves_after = find_daemon(invocation, 1, &mount);
    bool serves_before = !serves_after && find_daemon(invocation, 0, &mount);
    /* Even where a daemon compares, this tells the user of the other model and checks it. */
    AUTO_SOURCE struct source *first = open_side(invocation, serves_before ? 1 : 0);
    if (!first)
        return exit_with(EXIT_BAD_SOURCE);
    if ((serves_before || serves_after) && name_for_daemon(path, first, &mount) &&
        daemon_finds(path, &mount)) {
        request->opening = invocation->model.source;
        if (!VEC_PUSH(&request->arguments[serves_before ? DIFF_AFTER : DIFF_BEFORE], path))
            return exit_with(EXIT_BAD_SOURCE);
        return ask_mount(&mount, request, NULL);
    }
    AUTO_SOURCE struct source *second = open_side(invocation, serves_before ? 0 : 1);
    AUTO_BUF struct buf out = {0};
    if (!second)
        return exit_with(EXIT_BAD_SOURCE);
    const struct source *before = serves_before ? second : first;
    const struct source *after = serves_before ? first : second;
    return exit_printing(&out, diff_models(&before->model, &after->model, request, &out));
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "diff [--json] [--sort] [--fold] A B [-o OPTIONS]",
    .summary = "List the tensors and metadata in which two models differ, and by how much.",
    .help = "Each is a SOURCE, or a mountpoint with its staged edits. Exits 1 if they differ.\n"
            "A tensor that has only another name is listed as moved.\n"
            "A GGUF is compared with a transformers model under that one's names.\n" FOLD_HELP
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
