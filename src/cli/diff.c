#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/terminal.h"
#include "cli/glob_paths.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "control/diff.h"
#include "draft/names.h"
#include "family/aligned.h"
#include "format/locate/folder.h"
#include "format/quant_summary.h"
#include "listing/differing_files.h"
#include "open/damage.h"
#include "open/other_stages.h"

enum { SORT = DIFF_SORT, SECOND, GLOBS };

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
    return exit_printing(&out, diff_models(&first, &second, before, &invocation->request, &out));
}

static enum exit_status diff_tensors(struct invocation *invocation)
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
    return exit_printing(&out, diff_models(&before->model, &after->model, first, request, &out));
}

/* The files of a mount count with their edits. A GGUF has its settings in its metadata. */
static void diff_companions(const struct invocation *invocation)
{
    char paths[2][PATH_MAX];
    struct compared_folder sides[2];
    size_t first_asked = 0;
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        const char *given = invocation->operands.items[side];
        struct mount_entry mount;
        sides[side] = (struct compared_folder){given, paths[side]};
        if (find_mount_at(given, &mount)) {
            first_asked = !side;
            if (!path_join(paths[side], mount.point, VIEWS_FOLDER "/model"))
                return;
        } else if (locate_variant(paths[side], given, invocation->model.source.variant)) {
            path_folder(paths[side], paths[side]);
        } else {
            return;
        }
        if (names_a_gguf(given))
            return;
    }
    notice_differing_files(sides, first_asked, invocation->model.source.dequantize);
}

static enum exit_status run(struct invocation *invocation)
{
    struct request *request = &invocation->request;
    /* A daemon is told of one model only, by another name. */
    request->arguments[SECOND].count = 0;
    request->depth = invocation->depth;
    request->width = request->fold || request->depth ? terminal_width(stdout) : 0;
    for (size_t side = 0; side < 2; side++) {
        struct mount_entry mount;
        if (find_mount_at(invocation->operands.items[side], &mount) &&
            !(translate_glob_paths(&request->globs, mount.point, &invocation->arena) &&
              translate_glob_paths(&request->excepts, mount.point, &invocation->arena)))
            return exit_with(EXIT_BAD_SOURCE);
    }
    enum exit_status status = diff_tensors(invocation);
    if (status <= EXIT_FINDINGS && !request->globs.count)
        diff_companions(invocation);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "diff [--json] [--sort] [--depth N] A B [GLOB...] [OPTIONS]",
    .summary = "List the tensors and metadata in which two models differ, and by how much.",
    .help =
        "Each is a SOURCE, or a mountpoint with its staged edits. Exits 1 if they differ.\n"
        "A tensor that has only another name is listed as moved.\n"
        "A GGUF is compared with a transformers model under that one's names.\n"
        "Without a GLOB, notices say how the configs and tokenizers differ.\n" FOLD_HELP
        "  --depth N      sum by the first N parts of the name\n"
        "  --except GLOB  leave the matching tensors out; it can be repeated\n"
        "  --sort         put the largest error first, by relative L2\n"
        "  -o variant=V   take a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME    the top-level key of a checkpoint that holds the model; key= for all\n"
        "  -o untie       compare a checkpoint's tied tensors in full\n"
        "  -o dequantize[=DTYPE]\n"
        "                 compare a quantised model as the dense one\n"
        "\nExamples:\n"
        "  stfs diff model.safetensors mnt\n"
        "  stfs diff base tuned '*.mlp.*' --depth 3 --sort\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_READ,
    .flags = "--json --depth --except --fold --no-fold",
    .parameters = {[SORT] = {"--sort", PARAMETER_SWITCH},
                   [SECOND] = {"B"},
                   [GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true}},
    .run = run,
};
