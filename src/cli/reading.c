#include "cli/reading.h"

#include <stdio.h>

#include "cli/serving.h"
#include "draft/names.h"
#include "format/gguf/gguf.h"
#include "format/locate/folder.h"

#define MODEL_VIEW VIEWS_FOLDER "/model"

static bool ask_for_live_model(struct live_model *live, const struct mount_entry *mount)
{
    return mount_answers(mount, &(struct request){VERB_LIVE_MODEL}, &live->answer) &&
           live_model_parse(live);
}

bool locate_staged(PATH_OUT(path), const struct mount_entry *mount)
{
    char view[PATH_MAX];
    AUTO_LIVE_MODEL struct live_model live = {0};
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

bool locate_readable(PATH_OUT(path), const struct mount_entry *mount, const char *given)
{
    return (locate_staged(path, mount) && check_no_problems(path, given)) ||
           FAIL_HINT("`stfs status %s` says what is in the way", given);
}

struct source *open_as_staged(const char *given, struct source_options options)
{
    char path[PATH_MAX];
    struct mount_entry mount;
    if (!find_mount_at(given, &mount))
        return open_source(given, options);
    if (!locate_readable(path, &mount, given))
        return NULL;
    struct source *source = open_source(path, options);
    if (!source)
        error_append("`stfs status %s` says what is in the way", given);
    return source;
}

bool mount_shows_tree(const struct mount_entry *mount)
{
    AUTO_LIVE_MODEL struct live_model live = {0};
    return ask_for_live_model(&live, mount) && live.tree;
}

bool is_mount_of(const char *given, const struct source *source)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    return find_mount_at(given, &mount) && !mount.read_only && path_real(real, source->path) &&
           str_eq(real, mount.source);
}

bool names_a_gguf(const char *given)
{
    char model[PATH_MAX], head[sizeof GGUF_MAGIC] = "";
    struct mount_entry mount;
    struct stat status;
    AUTO_CLOSE struct file file = NO_FILE;
    return locate_model(model, find_mount_at(given, &mount) ? mount.source : given) &&
           file_open_regular(&file, model, &status) && file_read(file, head, sizeof head - 1, 0) &&
           str_eq(head, GGUF_MAGIC);
}

bool find_mount_of_model(const char *given, struct mount_entry *mount, PATH_OUT(part))
{
    char view[PATH_MAX];
    AUTO_LIVE_MODEL struct live_model live = {0};
    *part = '\0';
    if (find_mount_at(given, mount))
        return true;
    if (!path_real(part, given) || !mounts_find_around(part, mount) ||
        !path_join(view, mount->point, MODEL_VIEW) || !path_within(part, view))
        return false;
    if (str_eq(part, view) ||
        (ask_for_live_model(&live, mount) && str_eq(part + strlen(view) + 1, live.name)))
        *part = '\0';
    return true;
}

bool verify_if_mounted(const char *given)
{
    char part[PATH_MAX];
    struct mount_entry mount;
    AUTO_LIVE_MODEL struct live_model live = {0};
    AUTO_BUF struct buf answer = {0};
    if (!find_mount_of_model(given, &mount, part) || !ask_for_live_model(&live, &mount))
        return true;
    struct request request = {VERB_LIVE_MODEL, .force = true, .opening.verify = true};
    return ask_mount(&mount, &request, &answer) == EXIT_OK;
}

static enum exit_status ask_leave_to_copy(struct copied *copied, struct invocation *invocation,
                                          bool is_a_save)
{
    const struct mount_entry *mount = &copied->mount;
    const char *given = invocation->operands.items[1];
    char output[PATH_MAX];
    if (!path_real(output, given) && !path_in_real_folder(output, given))
        return exit_with(EXIT_EDITS_KEPT);
    if (path_within(output, mount->point))
        return exit_refusing("the output %s lies inside the mount; choose a place outside it",
                             output);
    struct request request = {VERB_LIVE_MODEL,
                              .force = !is_a_save,
                              .repair = invocation->model.repair,
                              .is_whole = is_a_save && copied->viewed.is_whole,
                              .output = output,
                              .shard_size = invocation->model.shard_size,
                              .accepted = invocation->model.accepted,
                              .dtype = invocation->request.dtype};
    if (request.is_whole)
        request.carry = invocation->model.carry;
    enum exit_status status = ask_mount(mount, &request, &copied->live.answer);
    if (status != EXIT_OK)
        return status;
    return live_model_parse(&copied->live) ? EXIT_OK : exit_with(EXIT_EDITS_KEPT);
}

static bool note_what_to_save(struct copied *copied, struct arena *arena)
{
    struct viewed_model *viewed = &copied->viewed;
    snprintf(viewed->saved_as, sizeof viewed->saved_as, "%s", copied->live.saved_as);
    VEC_EACH (file, &copied->live.files) {
        const char *path = arena_printf(arena, "%s/" MODEL_VIEW "/%s", copied->mount.point, *file);
        if (!path || !map_add(&viewed->files, path, 0, NULL))
            return false;
        if (viewed->is_whole && !path_exists(path))
            return FAIL(EINVAL,
                        "-o carry asks for %s, which " MODEL_VIEW " does not show; convert without "
                        "-o dequantize and -o repair first, and then convert the result",
                        *file);
    }
    return true;
}

enum exit_status copied_open(struct copied *copied, struct invocation *invocation, bool is_a_save)
{
    char path[PATH_MAX];
    const char *given = invocation->operands.items[0];
    *copied = (struct copied){0};
    copied->is_in_mount = find_mount_of_model(given, &copied->mount, path);
    if (copied->is_in_mount) {
        copied->viewed.is_whole = !*path;
        enum exit_status status = ask_leave_to_copy(copied, invocation, is_a_save);
        if (status != EXIT_OK)
            return status;
        if (is_a_save && !note_what_to_save(copied, &invocation->arena))
            return exit_with(EXIT_USAGE);
        if (!*path &&
            !path_format(path, "%s/" MODEL_VIEW "/%s", copied->mount.point, copied->live.name))
            return exit_with(EXIT_BAD_SOURCE);
        given = path;
    }
    if (!original_open(&copied->original, given, &invocation->model,
                       copied->is_in_mount ? &copied->viewed : NULL)) {
        struct error cause = *last_error();
        /* An edit meanwhile is the likelier cause. */
        if (copied_check_unedited(copied))
            *last_error() = cause;
        return exit_with(EXIT_EDITS_KEPT);
    }
    /* The umask reaches the companions, which keep the modes that the view shows. */
    umask(umask(0) | copied->live.denied);
    copied->original.source->denied = copied->live.denied;
    return EXIT_OK;
}

void copied_close(struct copied *copied)
{
    original_free(&copied->original);
    live_model_free(&copied->live);
    map_free(&copied->viewed.files);
}

bool copied_check_unedited(void *context)
{
    const struct copied *copied = context;
    AUTO_LIVE_MODEL struct live_model now = {0};
    struct error kept = *last_error();
    if (!copied->is_in_mount)
        return true;
    if (!ask_for_live_model(&now, &copied->mount) || now.version != copied->live.version)
        return FAIL(EAGAIN, "%s was edited while it was being read; run the command again",
                    copied->mount.point);
    *last_error() = kept;
    return true;
}
