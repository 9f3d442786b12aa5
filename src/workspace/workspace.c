#include "workspace/workspace.h"

#include <stdio.h>

#include "workspace/internal.h"

#define DEFAULT_HISTORY_LIMIT (8192 * MIB)

struct workspace *workspace_new(const struct model_options *options)
{
    struct workspace *ws = mem_zeroed(1, sizeof *ws);
    if (!ws)
        return NULL;
    ws->options = *options;
    if (!options->has_history_limit)
        ws->options.history_limit = DEFAULT_HISTORY_LIMIT;
    ws->stage.journal = NO_FILE;
    journal_init(&ws->journal, &ws->stage);
    if (!draft_init(&ws->draft, options->tree)) {
        workspace_free(ws);
        return NULL;
    }
    return ws;
}

void workspace_free(struct workspace *ws)
{
    if (!ws)
        return;
    history_free(&ws->history);
    typed_ties_free(&ws->typed_ties);
    ended_tie_free(&ws->ended_tie);
    draft_free(&ws->draft);
    staged_forget_unused(&ws->journal.staged_files);
    stage_close(&ws->stage);
    locks_release(&ws->locks);
    free(ws->writers.items);
    free(ws);
}

void workspace_enter_gate(struct workspace *ws)
{
    gate_enter(&ws->draft.guard);
}

struct workspace *workspace_await_gate(struct workspace *ws)
{
    return gate_enter_unless_cancelled(&ws->draft.guard) ? ws : NULL;
}

void workspace_leave_gate(struct workspace *ws)
{
    gate_leave(&ws->draft.guard);
}

void workspace_leave_awaited(struct workspace **entered)
{
    if (*entered)
        workspace_leave_gate(*entered);
}

void workspace_lock_shared(struct workspace *ws)
{
    lock_shared(&ws->draft.guard);
}

void workspace_unlock_shared(struct workspace *ws)
{
    lock_leave(&ws->draft.guard);
}

const struct model_options *workspace_options(const struct workspace *ws)
{
    return &ws->options;
}

struct draft *workspace_draft(struct workspace *ws)
{
    return &ws->draft;
}

struct source *workspace_source(const struct workspace *ws)
{
    return ws->draft.source;
}

const struct standing *workspace_standing(const struct workspace *ws)
{
    return &ws->standing;
}

const struct history *workspace_history(const struct workspace *ws)
{
    return &ws->history;
}

struct staged_store *workspace_staged_files(struct workspace *ws)
{
    return &ws->journal.staged_files;
}

struct typed_ties *workspace_typed_ties(struct workspace *ws)
{
    return &ws->typed_ties;
}

struct stage *workspace_stage(struct workspace *ws)
{
    return &ws->stage;
}

struct locks *workspace_locks(struct workspace *ws)
{
    return &ws->locks;
}

bool workspace_has_journal(const struct workspace *ws)
{
    return stage_is_attached(&ws->stage);
}

bool workspace_may_have_edits(const struct workspace *ws)
{
    return workspace_has_journal(ws) || ws->journal.staged_files.placed;
}

bool workspace_check_usable(const struct workspace *ws)
{
    if (ws->options.read_only)
        return FAIL(EROFS, "%s is open read-only", ws->model);
    if (ws->standing.frozen)
        return FAIL(EIO, "%s; unmount and mount again to go on", ws->standing.frozen_cause.message);
    return true;
}

bool workspace_check_writable(const struct workspace *ws)
{
    if (!workspace_check_usable(ws))
        return false;
    if (ws->stage.read_only)
        return FAIL(EROFS,
                    "%s cannot be written; save its edits elsewhere with `stfs commit SOURCE -o "
                    "output=PATH`",
                    ws->stage.folder);
    return true;
}

bool workspace_freeze(struct workspace *ws)
{
    ws->standing.frozen = true;
    ws->standing.frozen_cause = *last_error();
    return false;
}

void workspace_freeze_after_saving(struct workspace *ws)
{
    workspace_freeze(ws);
    ws->standing.frozen_after_saving = true;
}

static enum output_state output_state_of(const struct workspace *ws)
{
    if (!*ws->output)
        return OUTPUT_NONE;
    if (ws->output_pending)
        return OUTPUT_PENDING;
    return container_of_name(ws->output) ? OUTPUT_IS_FILE : OUTPUT_IS_FOLDER;
}

struct setup workspace_setup(const struct workspace *ws)
{
    return (struct setup){.options = &ws->options,
                          .model = ws->model,
                          .folder_was_named = ws->folder_was_named,
                          .output = *ws->output ? ws->output : NULL,
                          .output_state = output_state_of(ws),
                          .stage = &ws->stage,
                          .locks = &ws->locks,
                          .stage_parent = *ws->stage_parent ? ws->stage_parent : NULL};
}

void workspace_glimpse(struct workspace *ws, struct glimpse *glimpse)
{
    struct setup *setup = &glimpse->setup;
    workspace_lock_shared(ws);
    *setup = workspace_setup(ws);
    glimpse->source = source_ref(ws->draft.source);
    if (setup->output)
        setup->output = memcpy(glimpse->output, ws->output, sizeof glimpse->output);
    workspace_unlock_shared(ws);
    setup->stage = NULL;
    setup->locks = NULL;
}

void glimpse_free(struct glimpse *glimpse)
{
    source_unref(glimpse->source);
}

struct journal_head workspace_head(const struct workspace *ws)
{
    struct journal_head head = {true, setup_is_on_output(workspace_setup(ws)), ws->draft.nested};
    head.as_released = ws->draft.source->as_released;
    snprintf(head.model, sizeof head.model, "%s", path_name(ws->draft.source->path));
    return head;
}

static bool find_origin(const struct workspace *ws, const char *target, PATH_OUT(origin))
{
    char name[PATH_MAX];
    if (*ws->output || !path_exists(ws->model))
        return true;
    if (!path_in_real_folder(name, ws->model))
        return false;
    return str_eq(name, target) || path_relative(origin, target, name);
}

bool workspace_locate_stage(struct workspace *ws)
{
    char target[PATH_MAX];
    struct stage located;
    stage_close(&ws->stage);
    struct setup setup = workspace_setup(ws);
    if (!setup_target(setup, target) || !stage_locate(&located, target, setup.stage_parent))
        return false;
    if (!find_origin(ws, target, located.origin))
        return false;
    draft_lock(&ws->draft);
    ws->stage = located;
    draft_unlock(&ws->draft);
    return true;
}

bool workspace_lock_source(struct workspace *ws, const struct source *source)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !locks_take(&ws->locks, shard->file.path))
            return false;
    VEC_EACH (component, &source->components)
        if (!locks_take(&ws->locks, component->source->path))
            return false;
    return locks_take(&ws->locks, source->path);
}

bool workspace_share_source(struct workspace *ws, const struct source *source)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !locks_share(&ws->locks, shard->file.path))
            return false;
    return true;
}

bool workspace_companions(struct workspace *ws, const struct source *source,
                          struct companions *companions)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    return setup_companions(now.setup, source, companions);
}

bool workspace_check_same_folder(struct workspace *ws, const char *model)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    bool has_folder = ws->folder_was_named || source_has_parts(now.source);
    path_folder(ours, ws->model);
    path_folder(theirs, model);
    if (!has_folder || str_eq(ours, theirs))
        return true;
    return FAIL(EBUSY,
                "%s shares %s with the model in %s, which is mounted; unmount that first, or name "
                "its mountpoint if you mean it",
                theirs, path_name(model), ours);
}
