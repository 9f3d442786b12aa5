#include "workspace/workspace.h"

#include <stdio.h>

#include "base/switched_file.h"
#include "format/safetensors/header.h"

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
    if (!draft_init(&ws->draft)) {
        workspace_free(ws);
        return NULL;
    }
    ws->draft.nested = options->tree;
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

bool workspace_check_usable(const struct workspace *ws)
{
    if (ws->options.read_only)
        return FAIL(EROFS, "%s is open read-only", ws->model);
    if (ws->frozen)
        return FAIL(EIO, "%s; unmount and mount again to go on", ws->frozen_cause.message);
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
    ws->frozen = true;
    ws->frozen_cause = *last_error();
    return false;
}

static bool output_is_the_source(const struct workspace *ws)
{
    return *ws->output && !ws->output_pending;
}

bool workspace_has_left_its_folder(const struct workspace *ws)
{
    return output_is_the_source(ws) && ends_with(ws->output, SAFETENSORS_SUFFIX);
}

struct journal_head workspace_head(const struct workspace *ws)
{
    struct journal_head head = {true, output_is_the_source(ws), ws->draft.nested};
    head.as_released = ws->draft.source->as_released;
    snprintf(head.model, sizeof head.model, "%s", path_name(ws->draft.source->path));
    return head;
}

bool workspace_target(const struct workspace *ws, PATH_OUT(target))
{
    if (*ws->output)
        return path_copy(target, ws->output);
    return path_home(target, ws->model) || path_copy(target, ws->model);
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
    if (!workspace_target(ws, target) ||
        !stage_locate(&located, target, *ws->stage_parent ? ws->stage_parent : NULL))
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
    workspace_lock_shared(ws);
    bool moved = output_is_the_source(ws) && !workspace_has_left_its_folder(ws);
    workspace_unlock_shared(ws);
    bool ok = companions_init(companions, moved ? source->path : ws->model,
                              moved || ws->folder_was_named || workspace_is_whole_view(ws), source);
    companions->is_dequantised = !moved && ws->options.source.dequantize;
    return ok;
}
