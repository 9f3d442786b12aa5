#include "support/verdict.h"

#include "commit/commit.h"
#include "ops/edit.h"
#include "ops/verbs.h"
#include "support/harness.h"
#include "support/loader.h"
#include "workspace/files.h"
#include "workspace/internal.h"
#include "workspace/open.h"

#define BROKEN(...) FAIL(EINVAL, __VA_ARGS__)

struct inquiry {
    const struct trial *trial;
    struct allowance allowance;
    enum outcome outcome;
    struct workspace *ws;
    struct snapshot folder, mount;
};

static const char *output_of(const struct scenario *scenario)
{
    return scenario->save_as ? scenario->save_as : scenario->options.output;
}

static const struct snapshot *last_state(const struct trial *trial)
{
    return &trial->wanted.states[trial->wanted.action_count];
}

static bool in_stage(const struct item *item)
{
    return strstr(item->path, ".stfs/");
}

static bool is_rescued(const struct item *item)
{
    return strstr(item->path, ".unsaved/");
}

/* What a symlink to a file leads to is an original of its own. */
static bool is_intact(const struct item *original, const struct snapshot *folder)
{
    AUTO_BUF struct buf now = {0};
    if (ends_with(original->path, "/") || ends_with(original->path, "@"))
        return snapshot_find(folder, original->path);
    return read_file(original->path, &now) && same_bytes(&now, &original->bytes);
}

static bool originals_are_intact(const struct trial *trial, const struct snapshot *folder)
{
    VEC_EACH (original, &trial->originals.items)
        if (!in_stage(original) && !is_intact(original, folder))
            return false;
    return true;
}

/* Without links, only a loader that follows the index is promised a whole model. */
static bool glob_agrees(const struct trial *trial, const char *path)
{
    char folder[PATH_MAX];
    AUTO_SNAPSHOT struct snapshot indexed = {0};
    AUTO_SNAPSHOT struct snapshot globbed = {0};
    if (trial->scenario->filesystem == BARE || !ends_with(path, ".json"))
        return true;
    path_folder(folder, path);
    /* A damaged original loads in neither way. */
    if (!load_model(path, &indexed))
        return !load_by_glob(folder, &globbed);
    return load_by_glob(folder, &globbed) && same_model(&indexed, &globbed);
}

static enum outcome outcome_in(const struct trial *trial, const struct snapshot *folder)
{
    const char *output = output_of(trial->scenario);
    bool intact = originals_are_intact(trial, folder);
    if (intact && !(output && path_exists(output)))
        return glob_agrees(trial, model_path(trial->scenario->form)) ? OLD_MODEL : BROKEN_MODEL;
    char path[PATH_MAX];
    SUCCEEDS(output && path_is_folder(output)
                 ? path_join(path, output, path_name(MODEL_INDEX))
                 : path_copy(path, output ? output : model_path(trial->scenario->form)));
    AUTO_SNAPSHOT struct snapshot model = {0};
    if (!load_model(path, &model))
        return trial->scenario->options.in_place ? REFUSED_MODEL : BROKEN_MODEL;
    bool is_new = same_model(&model, last_state(trial)) && glob_agrees(trial, path);
    return is_new && (intact || !output) ? NEW_MODEL : BROKEN_MODEL;
}

enum outcome find_outcome(const struct trial *trial)
{
    AUTO_SNAPSHOT struct snapshot folder = snapshot_of_folder();
    return outcome_in(trial, &folder);
}

static enum outcome look_again(struct inquiry *inquiry)
{
    snapshot_free(&inquiry->folder);
    inquiry->folder = snapshot_of_folder();
    return outcome_in(inquiry->trial, &inquiry->folder);
}

struct workspace *recover(const struct trial *trial, enum outcome outcome)
{
    const struct scenario *scenario = trial->scenario;
    /* A mount refuses an output that exists. */
    bool managing = scenario->options.output && outcome == NEW_MODEL;
    struct opening opening = {model_path(scenario->form), scenario->options,
                              managing ? OPEN_TO_MANAGE : OPEN_TO_MOUNT};
    if (scenario->lifts_bound)
        opening.options.has_history_limit = false;
    return workspace_open(&opening);
}

static bool has_rescued(const struct snapshot *folder, const struct item *scratch)
{
    VEC_EACH (item, &folder->items)
        if (is_rescued(item) && starts_with(path_name(item->path), scratch->path) &&
            same_bytes(&item->bytes, &scratch->bytes))
            return true;
    return false;
}

static uint64_t blocks_at_risk(const struct inquiry *inquiry, size_t state, const struct item *file)
{
    uint64_t blocks = 0;
    for (; inquiry->allowance.torn_files && state <= inquiry->allowance.latest; state++)
        VEC_EACH (item, &inquiry->trial->wanted.states[state].items)
            blocks |= item->identity == file->identity ? item->unsynced : 0;
    return blocks;
}

static bool same_but_for(uint64_t blocks, const struct buf *found, const struct buf *wanted)
{
    for (size_t at = 0; at < wanted->length; at += STAGED_BLOCK, blocks >>= 1) {
        size_t size = bytes_within(wanted->length, at, STAGED_BLOCK);
        if (!(blocks & 1) &&
            (at + size > found->length || memcmp(found->data + at, wanted->data + at, size) != 0))
            return false;
    }
    return true;
}

static bool shows_file(const struct inquiry *inquiry, size_t state, const struct item *wanted)
{
    const struct item *found = snapshot_find(&inquiry->mount, wanted->path);
    if (!found)
        return has_rescued(&inquiry->folder, wanted) || BROKEN("%s is lost", wanted->path);
    uint64_t at_risk = blocks_at_risk(inquiry, state, wanted);
    if (same_bytes(&found->bytes, &wanted->bytes))
        return !found->flagged || at_risk || inquiry->allowance.false_alarms || is_scratch(found) ||
               BROKEN("%s was safe, but is flagged", found->path);
    if (!at_risk || !same_but_for(at_risk, &found->bytes, &wanted->bytes))
        return BROKEN("%s lost bytes that were safe", found->path);
    return found->flagged || BROKEN("%s lost bytes, but is not flagged", found->path);
}

static bool shows_state(const struct inquiry *inquiry, size_t state)
{
    const struct snapshot *wanted = &inquiry->trial->wanted.states[state];
    VEC_EACH (item, &inquiry->mount.items)
        if (!snapshot_find(wanted, item->path))
            return BROKEN("%s should not be there", item->path);
    VEC_EACH (item, &wanted->items)
        if (!shows_file(inquiry, state, item))
            return false;
    return true;
}

static bool has_steps_of(const struct inquiry *inquiry, size_t state)
{
    const struct trial *trial = inquiry->trial;
    const struct timeline *wanted = &trial->wanted.timelines[state];
    const struct history *history = &inquiry->ws->history;
    uint64_t done = history_last_number(history);
    size_t undone = history->undone.count;
    bool gives_way = inquiry->allowance.gives_way;
    if (done != wanted->done || undone > wanted->undone || (undone < wanted->undone && !gives_way))
        return BROKEN("%" PRIu64 " steps are done and %zu undone, not %zu and %zu", done, undone,
                      wanted->done, wanted->undone);
    if (history->forgotten > trial->forgotten[inquiry->allowance.latest] && !gives_way)
        return BROKEN("%" PRIu64 " steps have been forgotten", history->forgotten);
    return inquiry->ws->journal.staged_files.superseded <= inquiry->ws->options.history_limit ||
           BROKEN("the history is over its bound");
}

static bool has_history(const struct inquiry *inquiry)
{
    return inquiry->trial->scenario->judges_history && inquiry->outcome == OLD_MODEL;
}

static bool undo_has_rescued_scratch(const struct inquiry *inquiry, size_t state)
{
    const struct trial *trial = inquiry->trial;
    if (!state || trial->scenario->steps[state - 1].verb != UNDO)
        return true;
    VEC_EACH (item, &trial->wanted.states[state - 1].items)
        if (is_scratch(item) && !snapshot_find(&inquiry->mount, item->path) &&
            !has_rescued(&inquiry->folder, item))
            return BROKEN("the undo lost %s", item->path);
    return true;
}

/* The files and the steps must tell of the same moment, so a command is all or nothing. */
static bool is_in_state(const struct inquiry *inquiry, size_t state)
{
    if (!shows_state(inquiry, state) || !undo_has_rescued_scratch(inquiry, state))
        return false;
    return !has_history(inquiry) || has_steps_of(inquiry, state);
}

static bool find_state(struct inquiry *inquiry, size_t *state)
{
    size_t last = inquiry->trial->wanted.action_count;
    /* Saving elsewhere drops the source's edits only afterwards, so any of them may remain. */
    if (inquiry->outcome == NEW_MODEL && inquiry->trial->scenario->save_as)
        inquiry->allowance.earliest = 0;
    else if (inquiry->outcome == NEW_MODEL)
        inquiry->allowance = (struct allowance){last, last};
    for (*state = inquiry->allowance.latest; !is_in_state(inquiry, *state); --*state)
        if (*state == inquiry->allowance.earliest)
            return false;
    return true;
}

/* A step that has ended is sealed, so only what it left unsynced itself may be flagged. */
static bool travels_to(const struct inquiry *inquiry, size_t state, enum verb verb)
{
    if (!act_on_workspace(inquiry->ws, &(struct action){verb, .size = 1}))
        return FAIL_IN("cannot %s", verb == UNDO ? "undo" : "redo");
    const struct timeline *timeline = &inquiry->trial->wanted.timelines[state];
    uint64_t step = history_last_number(&inquiry->ws->history);
    size_t wanted = timeline->state_after[step];
    struct inquiry there = *inquiry;
    if (step != timeline->done)
        there.allowance.latest = wanted;
    there.mount = snapshot_of_workspace(inquiry->ws);
    bool shows = shows_state(&there, wanted);
    snapshot_free(&there.mount);
    return shows || FAIL_IN("having gone to step %" PRIu64, step);
}

/* Goes to the oldest step, then to the furthest, and back to where it was. */
static bool every_step_travels(const struct inquiry *inquiry, size_t state)
{
    const struct history *history = &inquiry->ws->history;
    size_t undone = history->undone.count;
    bool ok = true;
    while (ok && history_undoable(history))
        ok = travels_to(inquiry, state, UNDO);
    while (ok && history->undone.count)
        ok = travels_to(inquiry, state, REDO);
    while (ok && history->undone.count < undone)
        ok = travels_to(inquiry, state, UNDO);
    return ok;
}

static struct buf list_names(const struct snapshot *folder, bool with_stage)
{
    struct buf names = {0};
    VEC_EACH (item, &folder->items)
        if (!is_rescued(item) && (with_stage || !in_stage(item)))
            buf_printf(&names, "%s%s", names.length ? " " : "", item->path);
    SUCCEEDS(buf_ok(&names));
    return names;
}

static bool has_no_strays(const struct inquiry *inquiry, bool finished)
{
    AUTO_BUF struct buf found = list_names(&inquiry->folder, finished);
    AUTO_BUF struct buf before = list_names(&inquiry->trial->originals, false);
    bool is_new = finished || inquiry->outcome == NEW_MODEL;
    return str_eq(found.data, is_new ? inquiry->trial->scenario->leaves : before.data) ||
           BROKEN("after %s the folder holds: %s", finished ? "the last commit" : "recovery",
                  found.data);
}

/* Backups, damaged originals, and the config of an output folder. */
static bool copies_are_faithful(const struct inquiry *inquiry)
{
    VEC_EACH (item, &inquiry->folder.items) {
        char path[PATH_MAX];
        if (ends_with(item->path, ".bak") || ends_with(item->path, ".bak.1") ||
            ends_with(item->path, ".damaged"))
            SUCCEEDS(path_format(path, "%.*s", (int)(strrchr(item->path, '.') - item->path),
                                 item->path));
        else if (!ends_with(item->path, "/config.json") || !path_copy(path, "m/config.json"))
            continue;
        const struct item *original = snapshot_find(&inquiry->trial->originals, path);
        if (!original || !same_bytes(&item->bytes, &original->bytes))
            return BROKEN("%s differs from the original", item->path);
    }
    return true;
}

bool touch_all(struct workspace *ws)
{
    TREE_EACH (node, &ws->draft.tree)
        if (!files_touch(ws, node))
            return false;
    return true;
}

static bool discard_all(struct workspace *ws)
{
    AUTO_BUF struct buf out = {0};
    return edit_run(&discard_command, ws, &(struct request){0}, &out);
}

static bool finish(struct inquiry *inquiry)
{
    const struct scenario *scenario = inquiry->trial->scenario;
    bool saved_elsewhere = scenario->save_as && inquiry->outcome == NEW_MODEL;
    if (!(saved_elsewhere ? discard_all(inquiry->ws)
                          : touch_all(inquiry->ws) && commit_scenario(scenario, inquiry->ws, true)))
        return FAIL_IN("the retry failed");
    workspace_close(inquiry->ws);
    inquiry->ws = NULL;
    if (look_again(inquiry) != NEW_MODEL)
        return BROKEN("the retry did not leave the new model");
    VEC_EACH (item, &last_state(inquiry->trial)->items)
        if (is_scratch(item) && !has_rescued(&inquiry->folder, item))
            return BROKEN("%s was not rescued", item->path);
    return has_no_strays(inquiry, true) && copies_are_faithful(inquiry);
}

static bool flags_block_the_commit(struct inquiry *inquiry)
{
    bool flagged = false;
    VEC_EACH (item, &inquiry->mount.items)
        flagged |= item->flagged && !is_scratch(item);
    return !flagged ||
           (!commit(inquiry->ws, (struct commit_request){0}) &&
            strstr(last_error()->message, "in the way")) ||
           BROKEN("a flagged file did not block the commit");
}

static bool is_complete(const struct inquiry *inquiry, size_t state)
{
    VEC_EACH (item, &inquiry->mount.items) {
        const struct item *wanted = snapshot_find(last_state(inquiry->trial), item->path);
        if (!wanted || !same_bytes(&item->bytes, &wanted->bytes))
            return false;
    }
    return state == inquiry->trial->wanted.action_count;
}

static bool inquire(struct inquiry *inquiry)
{
    const struct trial *trial = inquiry->trial;
    inquiry->outcome = look_again(inquiry);
    if (inquiry->outcome == BROKEN_MODEL)
        return BROKEN("a loader finds neither the old model nor the new one");
    if (inquiry->outcome == OLD_MODEL && inquiry->allowance.saved)
        return BROKEN("the model was saved, but is the old one");
    if (inquiry->outcome == REFUSED_MODEL && inquiry->allowance.saved)
        return BROKEN("the model was saved, but a loader refuses it");
    if (inquiry->outcome == REFUSED_MODEL)
        inquiry->outcome = NEW_MODEL;
    if (!inquiry->ws && !(inquiry->ws = recover(trial, inquiry->outcome)))
        return FAIL_IN("recovery failed");
    if (look_again(inquiry) != inquiry->outcome)
        return BROKEN("recovery changed the model");

    /* Without a stage that knows of it, a temporary file stays until the next attempt. */
    bool tidies_later =
        inquiry->outcome == OLD_MODEL && (trial->scenario->save_as || !trial->wanted.action_count);
    size_t state;
    inquiry->mount = snapshot_of_workspace(inquiry->ws);
    if (!find_state(inquiry, &state) || !(tidies_later || has_no_strays(inquiry, false)) ||
        !flags_block_the_commit(inquiry))
        return false;
    if (has_history(inquiry) && !every_step_travels(inquiry, state))
        return false;
    return (inquiry->outcome == OLD_MODEL && !is_complete(inquiry, state)) || finish(inquiry);
}

bool guarantees_hold(const struct trial *trial, struct allowance allowance,
                     struct workspace *recovered)
{
    struct inquiry inquiry = {trial, allowance, .ws = recovered};
    bool hold = inquire(&inquiry);
    workspace_free(inquiry.ws);
    snapshot_free(&inquiry.folder);
    snapshot_free(&inquiry.mount);
    return hold;
}
