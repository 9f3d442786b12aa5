#include "open/stage_owner.h"

#include "base/report.h"
#include "base/switched_file.h"
#include "journal/head.h"
#include "open/stage_note.h"
#include "stage/stage_list.h"

static bool was_made_on_these_bytes(struct setup setup, const struct stage *stage)
{
    AUTO_SOURCE struct source *source = source_open_with(setup.model, setup.options->source);
    return source && head_peek_is_for(stage, source);
}

static bool lies_beside(struct setup setup, const char *noted)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    path_folder(ours, setup.model);
    path_folder(theirs, noted);
    return path_real(ours, ours) && str_eq(ours, theirs);
}

static bool is_same_model(struct setup setup, const char *noted)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    /* Shards whose index is missing go by its name, or by that of the first. */
    if (!path_home(ours, setup.model))
        return lies_beside(setup, noted);
    if (!path_home(theirs, noted) || !str_eq(ours, theirs))
        return false;
    /* An index that two folders share may lead to other shards in each. */
    return lies_beside(setup, noted) || !ends_with(noted, ".json") ||
           was_made_on_these_bytes(setup, setup.stage);
}

static bool may_take_up(struct setup setup, const struct stage_note *note)
{
    const char *noted = note->model.path;
    if (!noted || is_same_model(setup, noted))
        return true;
    bool is_gone = !path_exists(noted), is_named = setup_names_its_stage(setup);
    /* Once an output has been written, its edits are also its own. */
    if (note->on_output)
        return is_gone || is_same_model(setup, note->source) || str_eq(noted, note->source);
    if (is_gone && is_named)
        return true;
    return (is_gone || is_named) && was_made_on_these_bytes(setup, setup.stage);
}

bool stage_owner_check(struct setup setup)
{
    AUTO_STAGE_NOTE struct stage_note note = {0};
    if (setup.options->read_only || !(setup.options->output || setup.options->stage))
        return true;
    if (!stage_note_read(&note, setup.stage))
        return false;
    if (may_take_up(setup, &note))
        return true;
    error_set(EBUSY, "the edits in %s are for %s, and not for %s", setup.stage->folder,
              note.model.path, setup.model);
    if (!path_exists(note.model.path))
        return FAIL_HINT("that model is gone, so name it where it is now, or drop them with `stfs "
                         "discard %s -o stage=%s`",
                         setup.model, setup.stage->folder);
    return FAIL_HINT("name that model%s, or choose another %s",
                     lies_beside(setup, note.model.path) ? ", as by -o variant=" : "",
                     setup.options->output ? "output" : "stage");
}

enum likeness { UNLIKE, MAY_BE_OURS, IS_OURS };

/* A copy has the same bytes, and edits that were abandoned with it must not come back. */
static enum likeness judge_namesake(struct setup setup, const char *folder)
{
    AUTO_STAGE_NOTE struct stage_note note = {0};
    struct stage stage;
    char model[PATH_MAX];
    if (!stage_at(&stage, folder) || !stage_note_read(&note, &stage) ||
        !path_in_real_folder(model, setup.model))
        return UNLIKE;
    const char *noted = note.model.path;
    bool is_ours = noted && (str_eq(noted, model) || noted_file_has_moved_to(&note.model, model));
    if (is_ours && !note.output && !setup.output)
        return IS_OURS;
    if (noted && !is_ours && path_exists(noted))
        return UNLIKE;
    return was_made_on_these_bytes(setup, &stage) ? MAY_BE_OURS : UNLIKE;
}

static bool find_namesake(struct setup setup, enum likeness wanted, PATH_OUT(folder))
{
    char target[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!setup.stage_parent || path_exists(setup.stage->folder) || !setup_target(setup, target) ||
        !io_list(setup.stage_parent, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (path_join(folder, setup.stage_parent, *name) && stage_is_namesake(folder, target) &&
            judge_namesake(setup, folder) == wanted)
            return true;
    return false;
}

bool stage_owner_find_left_behind(struct setup setup, PATH_OUT(folder))
{
    return find_namesake(setup, IS_OURS, folder);
}

bool stage_owner_follow_move(struct setup setup, bool *has_edits_elsewhere)
{
    char folder[PATH_MAX];
    if (!find_namesake(setup, IS_OURS, folder)) {
        *has_edits_elsewhere = find_namesake(setup, MAY_BE_OURS, folder);
        if (*has_edits_elsewhere)
            notice("edits to this model, or to a copy, were staged under another path; to take "
                   "them up, give -o stage=%s",
                   folder);
        return true;
    }
    if (!io_rename_new(folder, setup.stage->folder) || !io_sync_parent(folder))
        return FAIL_HINT("to take up these edits where they are, give -o stage=%s", folder);
    stage_list_remove(folder);
    notice("the model has been moved, and its staged edits have followed; give -o stage=%s as "
           "before",
           setup.stage_parent);
    return true;
}
