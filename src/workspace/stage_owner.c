#include "workspace/stage_owner.h"

#include "base/report.h"
#include "base/switched_file.h"
#include "journal/head.h"
#include "stage/stage_list.h"
#include "workspace/stage_note.h"

static bool was_made_on_these_bytes(const struct workspace *ws, const struct stage *stage)
{
    AUTO_SOURCE struct source *source = source_open_with(ws->model, ws->options.source);
    return source && head_peek_is_for(stage, source);
}

static bool lies_beside(const struct workspace *ws, const char *noted)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    path_folder(ours, ws->model);
    path_folder(theirs, noted);
    return path_real(ours, ours) && str_eq(ours, theirs);
}

static bool is_same_model(const struct workspace *ws, const char *noted)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    /* Shards whose index is missing go by its name, or by that of the first. */
    if (!path_home(ours, ws->model))
        return lies_beside(ws, noted);
    if (!path_home(theirs, noted) || !str_eq(ours, theirs))
        return false;
    /* An index that two folders share may lead to other shards in each. */
    return lies_beside(ws, noted) || !ends_with(noted, ".json") ||
           was_made_on_these_bytes(ws, &ws->stage);
}

static bool may_take_up(const struct workspace *ws, const struct stage_note *note)
{
    const char *noted = note->model.path;
    if (!noted || is_same_model(ws, noted))
        return true;
    bool is_gone = !path_exists(noted), is_named = workspace_names_its_stage(ws);
    /* Once an output has been written, its edits are also its own. */
    if (note->on_output)
        return is_gone || is_same_model(ws, note->source) || str_eq(noted, note->source);
    if (is_gone && is_named)
        return true;
    return (is_gone || is_named) && was_made_on_these_bytes(ws, &ws->stage);
}

bool stage_owner_check(const struct workspace *ws)
{
    AUTO_STAGE_NOTE struct stage_note note = {0};
    if (ws->options.read_only || !(ws->options.output || ws->options.stage))
        return true;
    if (!stage_note_read(&note, &ws->stage))
        return false;
    if (may_take_up(ws, &note))
        return true;
    error_set(EBUSY, "the edits in %s are for %s, and not for %s", ws->stage.folder,
              note.model.path, ws->model);
    if (!path_exists(note.model.path))
        return FAIL_HINT("that model is gone, so name it where it is now, or drop them with `stfs "
                         "discard %s -o stage=%s`",
                         ws->model, ws->stage.folder);
    return FAIL_HINT("name that model%s, or choose another %s",
                     lies_beside(ws, note.model.path) ? ", as by -o variant=" : "",
                     ws->options.output ? "output" : "stage");
}

enum likeness { UNLIKE, MAY_BE_OURS, IS_OURS };

/* A copy has the same bytes, and edits that were abandoned with it must not come back. */
static enum likeness judge_namesake(const struct workspace *ws, const char *folder)
{
    AUTO_STAGE_NOTE struct stage_note note = {0};
    struct stage stage;
    char model[PATH_MAX];
    if (!stage_at(&stage, folder) || !stage_note_read(&note, &stage) ||
        !path_in_real_folder(model, ws->model))
        return UNLIKE;
    const char *noted = note.model.path;
    bool is_ours = noted && (str_eq(noted, model) || noted_file_has_moved_to(&note.model, model));
    if (is_ours && !note.output && !*ws->output)
        return IS_OURS;
    if (noted && !is_ours && path_exists(noted))
        return UNLIKE;
    return was_made_on_these_bytes(ws, &stage) ? MAY_BE_OURS : UNLIKE;
}

static bool find_namesake(const struct workspace *ws, enum likeness wanted, PATH_OUT(folder))
{
    char target[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!*ws->stage_parent || path_exists(ws->stage.folder) || !workspace_target(ws, target) ||
        !io_list(ws->stage_parent, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (path_join(folder, ws->stage_parent, *name) && stage_is_namesake(folder, target) &&
            judge_namesake(ws, folder) == wanted)
            return true;
    return false;
}

bool stage_owner_find_left_behind(const struct workspace *ws, PATH_OUT(folder))
{
    return find_namesake(ws, IS_OURS, folder);
}

bool stage_owner_follow_move(struct workspace *ws)
{
    char folder[PATH_MAX];
    if (!find_namesake(ws, IS_OURS, folder)) {
        ws->has_edits_elsewhere = find_namesake(ws, MAY_BE_OURS, folder);
        if (ws->has_edits_elsewhere)
            notice("edits to this model, or to a copy, were staged under another path; to take "
                   "them up, give -o stage=%s",
                   folder);
        return true;
    }
    if (!io_rename_new(folder, ws->stage.folder) || !io_sync_parent(folder))
        return FAIL_HINT("to take up these edits where they are, give -o stage=%s", folder);
    stage_list_remove(folder);
    notice("the model has been moved, and its staged edits have followed; give -o stage=%s as "
           "before",
           ws->stage_parent);
    return true;
}
