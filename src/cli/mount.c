#include "base/report.h"
#include "cli/daemon.h"
#include "cli/reading.h"
#include "cli/serving.h"
#include "cli/target.h"
#include "cli/utab.h"
#include "format/locate/folder.h"
#include "review/carrying.h"

static bool check_not_mounted(const char *given)
{
    struct mount_entry mount;
    if (!find_mount_at(given, &mount))
        return true;
    if (mount_is_stale(&mount))
        return FAIL(EBUSY,
                    "%s is a stale mount whose daemon is gone; clear it with `stfs umount %s`",
                    given, given);
    return FAIL(EBUSY,
                "%s is already mounted on %s; unmount it with `stfs umount`, or use another folder",
                mount.source, given);
}

static bool resolve_mountpoint(const struct invocation *invocation, PATH_OUT(point))
{
    const char *source = invocation->operands.items[0], *given = invocation->operands.items[1];
    char model[PATH_MAX];
    if (!check_not_mounted(given))
        return false;
    if (path_is_folder(source) && !locate_model(model, source) && locate_model(model, given))
        return REFUSE("the arguments look swapped; the model comes first: stfs %s %s", given,
                      source);
    if (!path_real(point, given))
        return last_error()->code == ENOENT
                   ? FAIL(ENOENT, "the mountpoint %s does not exist; create it with `mkdir`", given)
                   : FAIL_IN("the mountpoint");
    return path_is_folder(point) ||
           FAIL(ENOTDIR, "the mountpoint %s is not a folder; name an empty one", given);
}

/* A symlink counts both where it leads and where it lies. */
static bool is_covered(const char *path, const char *point)
{
    char real[PATH_MAX];
    if (path_real(real, path) && path_within(real, point))
        return true;
    return path_in_real_folder(real, path) && path_within(real, point);
}

/* The daemon would have to ask itself for such a file, and wait for ever. */
static bool check_not_covered(const char *path, const char *point, const char *what)
{
    if (!path || !is_covered(path, point))
        return true;
    return FAIL(EINVAL,
                "a mount on %s would cover its own %s, %s; mount on an empty folder instead", point,
                what, path);
}

static bool check_mountpoint(const struct invocation *invocation, const char *point)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!check_not_covered(invocation->operands.items[0], point, "source") ||
        !check_not_covered(invocation->model.output, point, "output") ||
        !check_not_covered(invocation->model.stage, point, "stage"))
        return false;
    if (invocation->nonempty || !io_list(point, &listing) || !listing.names.count)
        return true;
    return FAIL(ENOTEMPTY,
                "the mountpoint %s is not empty; use an empty folder, or -o nonempty to hide its "
                "files while mounted",
                invocation->operands.items[1]);
}

static bool check_shards_not_covered(const struct workspace *ws, const char *point)
{
    VEC_EACH (shard, &workspace_source(ws)->shards)
        if (!check_not_covered(shard->file.path, point, "source"))
            return false;
    return true;
}

/* A mount makes the folder of -o stage= at once, but one that fails leaves none behind. */
static enum exit_status serve(struct vfs *vfs, const struct invocation *invocation)
{
    char parent[PATH_MAX];
    struct setup setup = workspace_setup(vfs->ws);
    bool is_new =
        setup.stage->made_parent && setup.stage_parent && path_copy(parent, setup.stage_parent);
    enum exit_status status = daemon_run(vfs, invocation);
    if (status == EXIT_CANNOT_MOUNT && is_new && !io_remove(parent))
        notice_last_error();
    return status;
}

/* Edits of edits could be saved nowhere, or only past the first mount's warnings. */
static enum exit_status look_through_mount(struct invocation *invocation)
{
    const char **given = &invocation->operands.items[0];
    char path[PATH_MAX];
    struct mount_entry mount;
    if (!find_mount_at(*given, &mount))
        return EXIT_OK;
    if (!invocation->model.read_only)
        return exit_refusing(
            "%s is a mount already; edit it there, copy it with `stfs convert`, or "
            "look at it with -o ro",
            *given);
    if (!locate_readable(path, &mount, *given) ||
        !(*given = arena_strdup(&invocation->arena, path)))
        return exit_with(EXIT_BAD_SOURCE);
    return EXIT_OK;
}

static enum exit_status mount_model(struct invocation *invocation)
{
    char point[PATH_MAX], source[PATH_MAX];
    if (!resolve_mountpoint(invocation, point) || !check_mountpoint(invocation, point))
        return exit_with(EXIT_CANNOT_MOUNT);
    bool stays_in_foreground = invocation->foreground || invocation->session.debug;
    if (!stays_in_foreground && !daemon_fork())
        return exit_with(EXIT_CANNOT_MOUNT);

    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_MOUNT};
    struct workspace *ws = workspace_open(&opening);
    if (!ws)
        return exit_with(EXIT_CANNOT_MOUNT);
    /* A mount that resumes on its own output repeats its options. */
    if (setup_awaits_output(workspace_setup(ws)) &&
        !carrying_check_globs(ws, NULL, &invocation->model.carry)) {
        workspace_close(ws);
        return exit_with(EXIT_USAGE);
    }
    struct vfs vfs;
    vfs_init(&vfs, ws);
    vfs.owner = invocation->has_owner ? (uid_t)invocation->owner : vfs.owner;
    vfs.group = invocation->has_group ? (gid_t)invocation->group : vfs.group;
    vfs.has_umask = invocation->has_umask;
    vfs.umask = (mode_t)invocation->umask;
    if (!path_copy(vfs.mountpoint, point) || !path_real(source, workspace_setup(ws).model) ||
        !check_shards_not_covered(ws, point) ||
        (!workspace_options(ws)->read_only && !stage_make_parent(workspace_stage(ws)))) {
        notice_last_error();
        vfs_free(&vfs);
        workspace_close(ws);
        return EXIT_CANNOT_MOUNT;
    }
    invocation->session.source = source;
    return serve(&vfs, invocation);
}

/* The mount is listed for as long as it runs, so that umount(8) finds the helper. */
static enum exit_status run(struct invocation *invocation)
{
    struct utab_line line;
    enum exit_status status = look_through_mount(invocation);
    if (status != EXIT_OK)
        return status;
    bool listed = !invocation->model.read_only && utab_add(&line, invocation->operands.items[1]);
    /* This returns in the daemon only. */
    status = mount_model(invocation);
    if (listed)
        utab_remove(&line);
    return status;
}

const struct command mount_command = {
    .name = "mount",
    .synopsis = "[mount] SOURCE MOUNTPOINT [-f] [-d] [-s] [-o OPTIONS]",
    .summary = "Mount a model: a safetensors or GGUF file, an index, a checkpoint, or a folder.",
    .help =
        "The folder may be a diffusers pipeline. hf:ORG/NAME[@REVISION] is a model in the\n"
        "Hugging Face cache.\n"
        "\nIn a mount (.as is reachable by name, but is not listed):\n"
        "  NAME.bin, NAME.json   a tensor's bytes, and its dtype and shape\n"
        "  __metadata__.json     the model's metadata\n"
        "  .as/model/            the edited model, ready for a loader; edit its config here\n"
        "  .as/gguf/TYPE.gguf    the same for llama.cpp, as Q8_0, Q4_K_M, F16 and so on\n"
        "  .as/npy/NAME.npy      a tensor for numpy.load and numpy.save\n"
        "  .as/txt/NAME.txt      its values as text, to read or write\n"
        "  .as/bin/NAME.bin      its bytes in its own dtype, with NAME.json beside it\n"
        "  .as/stats/NAME.json   its range, mean, deviation, percentiles, NaN and Inf\n"
        "  .as/png/NAME.png      its heat map; hist/NAME.png is its histogram\n"
        "  .as/report.html       the whole model on one web page\n"
        "  .as/summary.txt       a table of the tensors; tensors.jsonl has it as JSON\n"
        "In .as, NAME@SELECTOR is a part of a tensor, such as NAME@7, NAME@:,0:768 or NAME@T.\n"
        "\nOptions for mounting:\n"
        "  -f, --foreground      stay in the foreground\n"
        "  -d, --debug           the same, and print every FUSE request\n"
        "  -s, --single-thread   serve requests with a single thread\n"
        "  -o ro                 take no lock and write nothing (also -r, or --read-only)\n"
        "  -o tree               show the dots in names as folders\n"
        "  -o output=PATH        commit to a new .safetensors or .gguf file, or a folder\n"
        "  -o shard_size=SIZE    reshard a folder output, such as 5G or 500M\n"
        "  -o carry=GLOB         with a folder as the output: also copy the matching files\n"
        "  -o accept=KINDS       save despite warnings of these kinds, such as config+values\n"
        "  -o backup             keep each replaced file as FILE.bak\n"
        "  -o inplace            commit by writing only the changed bytes, into the file itself\n"
        "  -o stage=DIR          stage edits there instead of beside the model\n"
        "  -o history=SIZE       keep at most that many replaced bytes for undo; 0 for none\n"
        "  -o repair             make a damaged model writable, and write a valid one\n"
        "  -o variant=NAME       open a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME           a checkpoint's top-level key for the model; key= for all\n"
        "  -o untie              show a checkpoint's tied tensors in full, not as symlinks\n"
        "  -o dequantize[=DTYPE]\n"
        "                        show a quantised model as the dense one\n"
        "  -o threads=N          compute with at most N threads\n"
        "  -o kernel_cache       keep large tensors in the page cache too\n"
        "  -o direct_io          keep no tensor in the page cache\n"
        "  -o nonempty           mount on a folder that has files\n"
        "  -o umask=OCTAL        give others the owner's permissions, less these\n"
        "  -o nosymfollow        follow no symlink in the mount; it needs root\n"
        "  -o allow_other        let other users in (and libfuse's other usual options)\n"
        "  -h, -V                show this help, or the version\n"
        "\nExample:\n"
        "  mkdir mnt\n"
        "  stfs model.safetensors mnt -o output=edited.safetensors\n"
        "  cat mnt/.as/stats/lm_head.weight.json\n"
        "  rm mnt/model_ema.*\n"
        "  stfs umount mnt\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_MOUNT,
    .flags = "--foreground --debug --single-thread --read-only",
    .run = run,
};
