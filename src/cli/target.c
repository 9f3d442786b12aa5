#include "cli/target.h"

#include "base/json_writer.h"
#include "base/report.h"
#include "cli/advice.h"
#include "cli/glob_paths.h"
#include "cli/inputs.h"
#include "draft/names.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "open/nearby.h"
#include "ops/verbs.h"

/* Edits that cannot be resumed must still be possible to drop. */
static enum exit_status handle_unopened(const struct opening *opening,
                                        const struct request *request)
{
    struct error cause = *last_error();
    bool has_edits = cause.code != EBUSY && workspace_has_stage(opening);
    *last_error() = cause;
    if (!has_edits)
        return exit_with(EXIT_EDITS_KEPT);
    bool chooses = request->globs.count || request->excepts.count;
    if (!str_eq(request->verb, discard_command.name) || chooses || request->dry_run ||
        request->commit) {
        /* That edits are kept matters more than what is wrong with their source. */
        notice_last_error();
        return EXIT_EDITS_KEPT;
    }
    if (!workspace_drop_stage(opening))
        return exit_with(EXIT_EDITS_KEPT);
    if (!request->json)
        return EXIT_OK;
    AUTO_BUF struct buf out = {0};
    json_begin_object(&out, NULL);
    json_put_bool(&out, "dropped_stage", true);
    json_end_line(&out);
    return exit_printing(&out, EXIT_OK);
}

enum exit_status run_on_source(const char *source, struct model_options options,
                               struct request request)
{
    const struct command *verb = request_find_verb(request.verb);
    AUTO_BUF struct buf out = {0};
    struct opening opening = {source, options, OPEN_TO_MANAGE};
    /* An output that a repair failed to write is to be reported, not refused. */
    opening.options.repair |= verb == &status_command && options.output;
    opening.options.salvage = request.force && request.output;
    /* For a commit, output= names the mount's own output or, failing that, a new place. */
    struct opening plain = opening;
    plain.options.output = NULL;
    if (request.output && !request.commit && !workspace_has_stage(&opening)) {
        if (!workspace_has_stage(&plain) && (path_exists(source) || is_hub_name(source))) {
            char model[PATH_MAX];
            if (locate_variant(model, source, options.source.variant))
                warn_of_other_edits(model);
            notice("no edits are staged for %s; if its mount had -o output= or stage=, name that "
                   "stage with -o stage=; to copy the model as it is, use `stfs convert`",
                   source);
            return EXIT_EDITS_KEPT;
        }
        opening = plain;
        /* The source is only read, so a wrong guess about it costs nothing that exists. */
        opening.options.trust_times = request.force;
    }
    progress_catch_interrupts();
    struct workspace *ws = workspace_open(&opening);
    if (!ws)
        return handle_unopened(&opening, &request);
    enum exit_status status = verb_run(verb, ws, &request, &out);
    if (status == EXIT_OK && workspace_standing(ws)->losses)
        status = EXIT_FINDINGS;
    workspace_close(ws);
    return exit_printing(&out, status);
}

enum exit_status prepare_saving(struct invocation *invocation, const struct mount_entry *mount)
{
    const struct model_options *model = &invocation->model;
    struct request *request = &invocation->request;
    char output[PATH_MAX];
    request->backup = model->backup;
    request->in_place = model->in_place;
    request->accepted = model->accepted;
    if (!strings_append(&request->carry, &model->carry))
        return exit_with(EXIT_EDITS_KEPT);
    if (!model->output)
        return EXIT_OK;
    if (!path_in_real_folder(output, model->output)) {
        error_prefix("output=%s", model->output);
        return exit_with(EXIT_EDITS_KEPT);
    }
    if (mount && path_within(output, mount->point))
        return exit_refusing("the output %s lies inside the mount; choose a place outside it",
                             output);
    request->shard_size = model->shard_size;
    request->output = arena_strdup(&invocation->arena, output);
    return request->output ? EXIT_OK : exit_with(EXIT_EDITS_KEPT);
}

static bool translate_for(struct invocation *invocation, const struct mount_entry *mount)
{
    struct request *request = &invocation->request;
    return translate_glob_paths(&request->globs, mount->point, &invocation->arena) &&
           translate_glob_paths(&request->excepts, mount->point, &invocation->arena);
}

bool translate_choice_paths(struct invocation *invocation)
{
    struct mount_entry mount;
    if (!invocation->request.globs.count && !invocation->request.excepts.count)
        return true;
    return !find_serving_mount(invocation, &mount) || translate_for(invocation, &mount);
}

/* Two folders can share a file by a symlink, and only the daemon knows which one it serves. */
static bool name_model(struct invocation *invocation)
{
    const char *target = invocation->operands.items[0];
    char path[PATH_MAX];
    struct mount_entry around;
    if (find_mount_at(target, &around) ||
        (path_real(path, target) && mounts_find_around(path, &around)))
        return true;
    bool has_folder = is_hub_name(target) || path_is_folder(target) || ends_with(target, ".json");
    if (!has_folder)
        return true;
    if (!locate_variant(path, target, invocation->model.source.variant))
        return false;
    invocation->request.model = arena_strdup(&invocation->arena, path);
    return invocation->request.model;
}

static enum exit_status run_unmounted(const struct invocation *invocation)
{
    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_MANAGE};
    enum exit_status status = run_on_source(opening.source, opening.options, invocation->request);
    const struct request *request = &invocation->request;
    bool edits = command_edits(invocation->command, request);
    if (status != EXIT_OK || !invocation->command->edit || request->dry_run || request->commit ||
        !workspace_has_stage(&opening))
        return status;
    if (edits)
        advise_commit(invocation);
    else
        notice("this counts the edits that are staged for %s, which loaders do not see yet",
               opening.source);
    return EXIT_OK;
}

/* Whoever names a folder of tensors means those, but a TARGET stands for the whole mount. */
static bool check_whole_mount(const char *target)
{
    char real[PATH_MAX], views[PATH_MAX];
    struct mount_entry mount;
    if (str_eq(target, ".") || !path_real(real, target) || !mounts_find_around(real, &mount))
        return true;
    if (!path_join(views, mount.point, VIEWS_FOLDER "/model"))
        return false;
    if (str_eq(real, mount.point) || str_eq(real, views))
        return true;
    return FAIL(EINVAL, "%s is only a part of a mount; name %s first, and the tensors as GLOBs",
                target, mount.point);
}

/* `mount` may be NULL, and then no PART is a path. */
static bool find_part_paths(struct invocation *invocation, const struct mount_entry *mount)
{
    struct request *request = &invocation->request;
    PARAMETER_EACH (parameter, invocation->command) {
        if (!parameter_has_parts(parameter))
            continue;
        VEC_EACH (part, &request->arguments[parameter - invocation->command->parameters]) {
            const char *text = parameter_part(parameter, *part);
            const char *path =
                mount ? translate_part_path(text, mount->point, &invocation->arena) : "";
            if (!path || !VEC_PUSH(&request->part_paths, path))
                return false;
        }
    }
    return true;
}

enum exit_status run_on_target(struct invocation *invocation)
{
    const struct command *verb = invocation->command;
    if (verb->prepare && !verb->prepare(&invocation->request))
        return exit_with(EXIT_USAGE);
    enum exit_status status = locate_inputs(invocation);
    if (status != EXIT_OK)
        return status;
    bool chooses_tensors = command_has_flag(verb, "--except");
    if (chooses_tensors && !check_whole_mount(invocation->operands.items[0]))
        return exit_with(EXIT_USAGE);

    struct mount_entry found;
    const struct mount_entry *mount = find_serving_mount(invocation, &found) ? &found : NULL;
    if (!find_part_paths(invocation, mount))
        return exit_with(EXIT_EDITS_KEPT);
    if (verb->family == FAMILY_SAVE || invocation->request.commit)
        status = prepare_saving(invocation, mount);
    if (status != EXIT_OK)
        return status;
    if (!mount)
        return run_unmounted(invocation);
    if (!translate_for(invocation, mount) || !name_model(invocation))
        return exit_with(EXIT_EDITS_KEPT);
    return ask_mount(mount, &invocation->request, NULL);
}
