#include <sys/mount.h>

#include "base/report.h"
#include "cli/consent.h"
#include "cli/detach.h"
#include "cli/target.h"
#include "control/client.h"
#include "ops/commit.h"
#include "ops/verbs.h"

static enum exit_status clear_stale_mount(const struct mount_entry *mount,
                                          const struct invocation *invocation)
{
    struct opening opening = {mount->source, invocation->model, OPEN_TO_MANAGE};
    if (opening.options.output && !invocation->request.discard && !workspace_has_stage(&opening))
        return exit_refusing(
            "%s is a stale mount, which cannot save to %s; clear it without -o output=, then "
            "run `stfs commit %s` with that option",
            mount->point, opening.options.output, mount->source);
    if (!detach_mount(mount, MNT_DETACH))
        return exit_with(EXIT_CANNOT_MOUNT);
    notice("cleared the stale mount %s, whose daemon was gone", mount->point);
    if (invocation->request.discard)
        return run_on_source(mount->source, invocation->model,
                             (struct request){discard_command.name,
                                              .json = invocation->request.json,
                                              .fold = invocation->request.fold});
    AUTO_BUF struct buf out = {0};
    if (invocation->request.json)
        buf_saved_json(&out, NULL, NULL);
    if (!mount->read_only && workspace_has_stage(&opening))
        notice("its edits are still staged: mount %s again to resume them, or use `stfs commit`",
               mount->source);
    else if (!mount->read_only)
        notice("nothing was committed; if it had -o stage= or output=, mount with the same again "
               "to resume any edits");
    return exit_printing(&out, EXIT_OK);
}

static enum exit_status refuse_non_mountpoint(const char *given)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    if (path_real(real, given) &&
        (mounts_find_around(real, &mount) || mounts_find_writer(real, &mount)))
        notice("%s is not a mountpoint; did you mean %s?", given, mount.point);
    else
        notice("%s is not an stfs mountpoint; `findmnt -t " FILESYSTEM_TYPE "` lists them", given);
    return EXIT_CANNOT_MOUNT;
}

static enum exit_status run(struct invocation *invocation)
{
    struct mount_entry mount;
    CLEANUP(wire_close) struct wire wire = {0};
    struct request *request = &invocation->request;
    if (request->keep && (request->discard || request->force))
        return exit_refusing("--keep neither saves nor drops the edits, so it cannot go with %s",
                             request->discard ? "--discard" : "--force");
    if (!find_mount_at(invocation->operands.items[0], &mount))
        return refuse_non_mountpoint(invocation->operands.items[0]);
    if (!client_connect(&wire, &mount)) {
        if (mount_is_stale(&mount))
            return clear_stale_mount(&mount, invocation);
        if (last_error()->code == ECONNREFUSED)
            error_append("`fusermount3 -u` unmounts it, which commits too");
        return exit_with(EXIT_CANNOT_MOUNT);
    }
    request->verb = VERB_UNMOUNT;
    bool saves = !request->discard && !request->keep;
    enum exit_status status = saves ? prepare_saving(invocation, &mount) : EXIT_OK;
    if (status != EXIT_OK)
        return status;
    if (saves && !consent_to_resumed_edits(&mount, request))
        return exit_with(EXIT_EDITS_KEPT);
    return unmount_and_wait(&wire, &mount, request);
}

const struct command umount_command = {
    .name = "umount",
    .synopsis = "umount [--json] [--discard | --keep] [--force] MOUNTPOINT [-o OPTIONS]",
    .summary = "Commit, unmount and wait. If the commit is refused or fails, the mount stays up.",
    .help = "  --discard            drop the staged edits instead\n"
            "  --keep               leave them staged, for the next mount or `stfs commit`\n"
            "  --force              commit even if every tensor was removed\n"
            "  -o output=PATH       save there instead; the source stays as it is\n" SAVING_HELP
            "It also clears a stale mount whose daemon was killed; the edits then stay "
            "staged.\n" FOLD_HELP "\nExample:\n"
            "  stfs umount mnt\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_SAVE,
    .flags = "--discard --keep --force --json --fold --no-fold",
    .run = run,
};
