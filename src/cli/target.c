#include "cli/target.h"

#include "base/report.h"
#include "cli/advice.h"
#include "cli/glob_paths.h"
#include "control/client.h"
#include "draft/names.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "open/nearby.h"
#include "open/other_stages.h"
#include "review/salvage.h"

enum exit_status run_on_mount(const struct mount_entry *mount, const struct request *request)
{
    return ask_mount(mount, request, NULL);
}

/* Edits that cannot be resumed must still be possible to drop. */
static enum exit_status handle_unopened(struct opening *opening, const struct request *request)
{
    if (last_error()->code == EBUSY || !workspace_has_stage(opening))
        return exit_unopened(opening);
    bool chooses = request->globs.count || request->excepts.count;
    if (request->verb != VERB_DISCARD || chooses || request->dry_run)
        return exit_with(EXIT_EDITS_KEPT);
    if (!workspace_drop_stage(opening))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->json)
        puts("{\"dropped_stage\": true}");
    return EXIT_OK;
}

/* Whoever commits means the edits that there are, and has only left out their options. */
static bool check_saves_something(const struct workspace *ws)
{
    bool has_work = stage_is_attached(&ws->stage) || ws->output_pending ||
                    ws->draft.source->fault_counts[FAULT_REPAIRABLE];
    AUTO_OTHER_STAGES struct other_stages stages = {0};
    struct stage_query query = {ws->draft.source, workspace_setup(ws), .looks_around = true,
                                .wants_sequels = true};
    if (has_work)
        return true;
    if (!other_stages_find(&stages, query))
        return false;
    VEC_EACH (stage, &stages.found)
        if (stage->relation != STAGE_OF_MERGE)
            return FAIL(ENOENT,
                        "nothing was saved, since the edits in %s need other arguments; `stfs "
                        "commit %s` saves them",
                        stage->folder, stage->target);
    return !ws->has_edits_elsewhere ||
           FAIL(ENOENT, "nothing was saved, since those edits need other arguments");
}

enum exit_status run_on_source(const char *source, struct model_options options,
                               struct request request)
{
    AUTO_BUF struct buf out = {0};
    struct opening opening = {source, options, OPEN_TO_MANAGE};
    /* An output that a repair failed to write is to be reported, not refused. */
    opening.options.repair |= request.verb == VERB_STATUS && options.output;
    opening.options.salvage = request.force && request.output;
    /* For a commit, output= names the mount's own output or, failing that, a new place. */
    struct opening plain = opening;
    plain.options.output = NULL;
    if (request.output && !workspace_has_stage(&opening)) {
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
    bool is_ready = ws->is_salvaged ? salvage_drop_problems(ws, request.output)
                                    : request.verb != VERB_COMMIT || check_saves_something(ws);
    enum exit_status status =
        is_ready ? request_run(ws, &request, false, &out) : exit_with(EXIT_EDITS_KEPT);
    if (status == EXIT_OK && ws->losses)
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
    VEC_EACH (glob, &model->carry)
        if (!VEC_PUSH(&request->carry, *glob))
            return exit_with(EXIT_EDITS_KEPT);
    if (!model->output)
        return EXIT_OK;
    if (!path_in_real_folder(output, model->output)) {
        error_prefix("output=%s", model->output);
        return exit_with(EXIT_EDITS_KEPT);
    }
    if (mount && path_within(output, mount->point)) {
        notice("the output %s lies inside the mount; choose a place outside it", output);
        return EXIT_USAGE;
    }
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
    if (!find_serving_mount(invocation, &mount))
        return true;
    return translate_for(invocation, &mount);
}

/* Two folders can share a file by a symlink, and only the daemon knows which one it serves. */
static bool name_model_for(struct invocation *invocation, const struct mount_entry *mount)
{
    const char *target = invocation->operands.items[0];
    char path[PATH_MAX];
    struct mount_entry around;
    if (find_mount_at(target, &around))
        return true;
    if (path_real(path, target) && mounts_find_around(path, &around))
        return true;
    bool has_folder = is_hub_name(target) || path_is_folder(target) || ends_with(target, ".json");
    if (!has_folder || !client_finds_named_protocol(mount))
        return true;
    if (!locate_variant(path, target, invocation->model.source.variant))
        return false;
    invocation->request.model = arena_strdup(&invocation->arena, path);
    return invocation->request.model;
}

static enum exit_status run_mounted(struct invocation *invocation, const struct mount_entry *mount)
{
    if (!translate_for(invocation, mount) || !name_model_for(invocation, mount))
        return exit_with(EXIT_EDITS_KEPT);
    folding_suit_mount(invocation, mount);
    return run_on_mount(mount, &invocation->request);
}

static enum exit_status run_unmounted(const struct invocation *invocation)
{
    struct opening opening = {invocation->operands.items[0], invocation->model, OPEN_TO_MANAGE};
    enum exit_status status = run_on_source(opening.source, opening.options, invocation->request);
    if (status != EXIT_OK || !invocation->command->stages_edits || invocation->request.dry_run)
        return status;
    if (workspace_has_stage(&opening))
        advise_commit(invocation);
    return EXIT_OK;
}

enum exit_status run_on_target(struct invocation *invocation, enum verb verb)
{
    struct request *request = &invocation->request;
    struct mount_entry mount;
    bool mounted = find_serving_mount(invocation, &mount);
    request->verb = verb;
    request->json = invocation->json;
    if (invocation->command->family == FAMILY_SAVE) {
        enum exit_status status = prepare_saving(invocation, mounted ? &mount : NULL);
        if (status != EXIT_OK)
            return status;
    }
    return mounted ? run_mounted(invocation, &mount) : run_unmounted(invocation);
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

enum exit_status run_with_globs(struct invocation *invocation, enum verb verb, size_t first_glob)
{
    if (!check_whole_mount(invocation->operands.items[0]))
        return exit_with(EXIT_USAGE);
    for (size_t i = first_glob; i < invocation->operands.count; i++)
        if (!VEC_PUSH(&invocation->request.globs, invocation->operands.items[i]))
            return exit_with(EXIT_EDITS_KEPT);
    return run_on_target(invocation, verb);
}

enum exit_status run_with_operands(struct invocation *invocation, enum verb verb)
{
    struct request *request = &invocation->request;
    struct mount_entry mount;
    if (!check_whole_mount(invocation->operands.items[0]))
        return exit_with(EXIT_USAGE);
    bool takes_paths = verb == VERB_SET && find_serving_mount(invocation, &mount);
    for (size_t i = 1; i < invocation->operands.count; i++) {
        const char *operand = invocation->operands.items[i];
        const char *path =
            takes_paths ? translate_part_path(operand, mount.point, &invocation->arena) : "";
        if (!path || !VEC_PUSH(&request->operands, operand) ||
            !VEC_PUSH(&request->operand_paths, path))
            return exit_with(EXIT_EDITS_KEPT);
    }
    return run_on_target(invocation, verb);
}
