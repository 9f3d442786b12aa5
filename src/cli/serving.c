#include "cli/serving.h"

#include <sys/statfs.h>

#include "base/switched_file.h"
#include "control/client.h"
#include "format/locate/folder.h"

bool find_mount_at(const char *given, struct mount_entry *mount)
{
    char path[PATH_MAX];
    if (path_in_real_folder(path, given) && mounts_find_at(path, mount))
        return true;
    return path_real(path, given) && mounts_find_at(path, mount);
}

bool mount_is_stale(const struct mount_entry *mount)
{
    struct statfs ignored;
    return statfs(mount->point, &ignored) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

enum exit_status ask_mount(const struct mount_entry *mount, const struct request *request,
                           struct buf *answer)
{
    CLEANUP(wire_close) struct wire wire = {0};
    if (client_connect(&wire, mount))
        return client_ask(&wire, request, answer);
    if (mount_is_stale(mount))
        error_set(ENOTCONN,
                  "%s is a stale mount whose daemon is gone; clear it with `stfs umount`, then "
                  "`stfs status %s` shows any edits",
                  mount->point, mount->source);
    return exit_with(EXIT_CANNOT_MOUNT);
}

bool mount_answers(const struct mount_entry *mount, const struct request *request,
                   struct buf *answer)
{
    CLEANUP(wire_close) struct wire wire = {0};
    return client_connect(&wire, mount) && client_query(&wire, request, answer) == EXIT_OK;
}

bool mount_has_option(const struct mount_entry *mount, const char *spelling)
{
    return mount_answers(mount, &(struct request){VERB_CONFIRM, .options = {&spelling, 1}}, NULL);
}

/* An option with an empty value asks whether the mount lacks it. */
static bool has_path(const struct mount_entry *mount, const char *name, const char *given)
{
    char path[PATH_MAX] = "";
    AUTO_BUF struct buf spelling = {0};
    if (given && !path_real(path, given) && !path_in_real_folder(path, given))
        return false;
    buf_printf(&spelling, "%s=%s", name, path);
    return buf_ok(&spelling) && mount_has_option(mount, spelling.data);
}

enum choice_of_mount { NO_MOUNT, ONE_MOUNT, SEVERAL_MOUNTS };

static enum choice_of_mount choose(const mount_list *mounts, struct opening opening, bool saves,
                                   struct mount_entry *mount)
{
    const char *output = opening.options.output;
    *mount = mounts->items[0];
    bool is_writer = mounts->count == 1 && locks_are_owned_by_others(NULL, mount->source);
    bool has_stage = workspace_has_stage(&opening);
    VEC_EACH (each, mounts) {
        if (!(is_writer && !output) && !has_path(each, "output", output))
            continue;
        if (has_stage && !opening.options.stage && !has_path(each, "stage", NULL))
            continue;
        *mount = *each;
        return ONE_MOUNT;
    }
    if (has_stage)
        return NO_MOUNT;
    if (!output)
        return mounts->count == 1 ? ONE_MOUNT : SEVERAL_MOUNTS;
    /* For a commit, an output that has no edits of its own is only the place to save to. */
    opening.options.output = NULL;
    if (saves)
        return choose(mounts, opening, saves, mount);
    return is_writer ? ONE_MOUNT : NO_MOUNT;
}

static enum choice_of_mount look_for_mount(const struct invocation *invocation,
                                           struct mount_entry *mount)
{
    const char *target = invocation->operands.items[0];
    char path[PATH_MAX];
    AUTO_VEC mount_list mounts = {0};
    if (find_mount_at(target, mount))
        return ONE_MOUNT;
    if (path_real(path, target) && path_is_folder(path) && mounts_find_around(path, mount))
        return ONE_MOUNT;
    if (!locate_variant(path, target, invocation->model.source.variant) || !path_home(path, path) ||
        !mounts_list_writers(path, &mounts))
        return NO_MOUNT;
    size_t count = 0;
    VEC_EACH (each, &mounts)
        if (!mount_is_stale(each))
            mounts.items[count++] = *each;
    mounts.count = count;
    if (!count)
        return NO_MOUNT;
    return choose(&mounts, (struct opening){target, invocation->model, OPEN_TO_MANAGE},
                  invocation->command->family == FAMILY_SAVE, mount);
}

bool find_serving_mount(const struct invocation *invocation, struct mount_entry *mount)
{
    struct mount_entry found;
    if (look_for_mount(invocation, &found) != ONE_MOUNT)
        return false;
    *mount = found;
    return true;
}

bool check_target_is_clear(const struct invocation *invocation)
{
    struct mount_entry mount;
    AUTO_BUF struct buf points = {0};
    if (look_for_mount(invocation, &mount) != SEVERAL_MOUNTS)
        return true;
    buf_writers(&points, mount.source);
    return buf_ok(&points) && FAIL(EINVAL, "%s is mounted at %s; name the mountpoint that you mean",
                                   invocation->operands.items[0], points.data);
}
