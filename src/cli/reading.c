#include "cli/reading.h"

#include "base/report.h"
#include "cli/serving.h"
#include "control/client.h"
#include "draft/names.h"
#include "format/folder.h"

#define MODEL_VIEW VIEWS_FOLDER "/model"

static bool ask_for_live_model(struct live_model *live, const struct mount_entry *mount)
{
    AUTO_BUF struct buf answer = {0};
    return mount_answers(mount, &(struct request){VERB_LIVE_MODEL}, &answer) &&
           live_model_parse(live, &answer);
}

bool locate_staged(PATH_OUT(path), const struct mount_entry *mount)
{
    char view[PATH_MAX];
    struct live_model live;
    if (!path_join(view, mount->point, MODEL_VIEW))
        return false;
    /* The view may show other weights too, and even some that a loader would prefer. */
    if (ask_for_live_model(&live, mount))
        return path_join(path, view, live.name);
    /* The daemon tells nothing to another user, or while there are problems. */
    if (!path_join(path, view, path_name(mount->source)))
        return false;
    return path_exists(path) || locate_model(path, view);
}

/* An errno is all that the daemon can tell an opener of its model's problems. */
static bool check_no_problems(const char *model, const char *given)
{
    AUTO_CLOSE struct file file = NO_FILE;
    return file_open(&file, model, O_RDONLY, 0) || last_error()->code != EINVAL ||
           FAIL(EINVAL, "the edits in %s do not make a valid model yet", given);
}

struct source *open_as_staged(const char *given, struct source_options options)
{
    char path[PATH_MAX];
    struct mount_entry mount;
    if (!find_mount_at(given, &mount))
        return open_source(given, options);
    bool is_readable = locate_staged(path, &mount) && check_no_problems(path, given);
    struct source *source = is_readable ? open_source(path, options) : NULL;
    if (!source)
        error_append("`stfs status %s` says what is in the way", given);
    return source;
}

/* `part` is left empty for the whole model, and else gets the path of the part that was named. */
static bool find_mount_of_model(const char *given, struct mount_entry *mount, PATH_OUT(part))
{
    char view[PATH_MAX];
    *part = '\0';
    if (find_mount_at(given, mount))
        return true;
    if (!path_real(part, given) || !mounts_find_around(part, mount) ||
        !path_join(view, mount->point, MODEL_VIEW) || !path_within(part, view))
        return false;
    if (str_eq(part, view))
        *part = '\0';
    return true;
}

static enum exit_status ask_leave_to_copy(struct original *original, struct invocation *invocation,
                                          bool is_a_save)
{
    const struct mount_entry *mount = &original->mount;
    const char *given = invocation->operands.items[1];
    char output[PATH_MAX];
    AUTO_BUF struct buf answer = {0};
    if (!path_real(output, given) && !path_in_real_folder(output, given))
        return exit_with(EXIT_EDITS_KEPT);
    if (path_within(output, mount->point)) {
        notice("the output %s lies inside the mount; choose a place outside it", output);
        return EXIT_USAGE;
    }
    struct request request = {VERB_LIVE_MODEL,
                              .force = !is_a_save,
                              .output = output,
                              .shard_size = invocation->model.shard_size,
                              .carry = invocation->model.carry,
                              .accepted = invocation->model.accepted};
    enum exit_status status = ask_mount(mount, &request, &answer);
    if (status != EXIT_OK)
        return status;
    return live_model_parse(&original->live, &answer) ? EXIT_OK : exit_with(EXIT_EDITS_KEPT);
}

enum exit_status original_open(struct original *original, struct invocation *invocation,
                               bool is_a_save)
{
    char path[PATH_MAX];
    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_CONVERT};
    *original = (struct original){0};
    original->is_in_mount = find_mount_of_model(opening.source, &original->mount, path);
    if (original->is_in_mount) {
        enum exit_status status = ask_leave_to_copy(original, invocation, is_a_save);
        if (status != EXIT_OK)
            return status;
        opening.is_whole_view = !*path;
        if (!*path &&
            !path_format(path, "%s/" MODEL_VIEW "/%s", original->mount.point, original->live.name))
            return exit_with(EXIT_BAD_SOURCE);
        opening.source = path;
    }
    original->ws = workspace_open(&opening);
    if (!original->ws)
        return original_check_unedited(original) ? exit_unopened(&opening)
                                                 : exit_with(EXIT_EDITS_KEPT);
    /* The umask reaches the companions, which keep the modes that the view shows. */
    umask(umask(0) | original->live.denied);
    original->ws->draft.source->denied = original->live.denied;
    return EXIT_OK;
}

bool original_check_unedited(void *context)
{
    const struct original *original = context;
    struct live_model now;
    struct error kept = *last_error();
    if (!original->is_in_mount)
        return true;
    if (!ask_for_live_model(&now, &original->mount) || now.version != original->live.version)
        return FAIL(EAGAIN, "%s was edited while it was being read; run the command again",
                    original->mount.point);
    *last_error() = kept;
    return true;
}
