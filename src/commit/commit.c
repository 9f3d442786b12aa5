/*
 * The commit.
 *
 * Invariants, at every instant and after a crash or power loss at any instant:
 *
 *   1. The model's names lead to the whole old model or the whole new one. No file of it is ever
 *      opened for writing; one rename, in SWITCH, turns old into new.
 *   2. While the model is old, the stage holds the edits. They are synced before anything is
 *      written, and dropped only after the rename has been synced.
 *   3. Once the model is new, the old edits are never applied again: the note of intent says that
 *      they are spent, and failing that, their fingerprint no longer matches.
 *   4. Nothing gets the model's name before it has been synced and has passed the strict reader.
 *   5. A file that someone else has changed is not replaced. That is checked last thing before the
 *      rename.
 *   6. A sync that failed is never taken to have worked on a second try.
 *   7. A scratch file is always in the stage or in TARGET.unsaved/.
 *
 * States, and the function that leaves each:
 *
 *   REVIEW   review()   Read the directory into a plan and a layout; stop at problems and warnings.
 *   SECURE   secure()   Put scratch files out of harm's way; sync the stage.
 *   WRITE    produce()  Write, sync and read back the new files under temporary names.
 *   PREPARE  prepare()  Store the next journal and the note of intent.
 *   SWITCH   flip()     Check the source; rename; sync.
 *   ---------------------- A failure above is undone. One below is left for swap_recover().
 *   SETTLE   settle()   Move files to their usual names; let the next journal take over.
 *   REBASE   rebase()   Show the new model in the tree; free the stage.
 *
 * With -o inplace, OVERWRITE comes after SECURE. Unless it declines, it stands for all from WRITE
 * to SETTLE, under the invariants of swap/overwrite.h in place of 1 and 4.
 *
 * For a new output, CREATE takes the same steps from WRITE to SETTLE, in new_output_save().
 *
 * The gate is held throughout, so edits wait. Reads go on, from the old files, until REBASE.
 */
#include "commit/commit.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/report.h"
#include "commit/in_place.h"
#include "commit/new_output.h"
#include "commit/output.h"
#include "format/component.h"
#include "format/tamper.h"
#include "plan/files.h"
#include "review/hold.h"
#include "review/old_folder.h"
#include "review/review.h"
#include "review/rules.h"
#include "workspace/afresh.h"
#include "workspace/command.h"
#include "workspace/files.h"
#include "workspace/readers.h"
#include "workspace/scratch.h"
#include "workspace/steps.h"

/* For indexes, notes, and the filesystem's own blocks. */
#define ROOM_TO_SPARE MIB

enum state { REVIEW, SECURE, OVERWRITE, CREATE, WRITE, PREPARE, SWITCH, SETTLE, REBASE, DONE };

struct commit {
    struct workspace *ws;
    struct commit_request request;
    struct destination to;
    bool elsewhere; /* to a place that the stage knows nothing of, and perhaps cannot record */
    struct review review;
    struct swap swap;
    bool overwritten; /* the model's own files were written, so there is nothing to swap */
};

static bool has_work(const struct commit *commit)
{
    return commit->to.output || commit->review.plan.source->fault_counts[FAULT_REPAIRABLE] ||
           plan_has_changes(&commit->review.plan);
}

static bool keeps_backup(const struct commit *commit)
{
    return workspace_options(commit->ws)->backup || commit->request.backup;
}

/* Returns NULL if the commit has no folder for the companions. */
static struct companions *saved_companions(struct commit *commit)
{
    return commit->review.saves_files ? &commit->review.companions : NULL;
}

/* The lock lasts as long as the mount, so a commit that is held must not have taken it. */
static bool claim_output(const struct commit *commit)
{
    const char *output = commit->to.output;
    return !output || (locks_take(workspace_locks(commit->ws), output) &&
                       new_output_check_free(commit->review.setup, output));
}

static bool review(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    const struct plan *plan = &commit->review.plan;
    if (commit->to.output && !new_output_check_free(workspace_setup(ws), commit->to.output))
        return false;
    if (!review_build(&commit->review, ws, commit->to))
        return false;
    if (!hold_for_problems(plan))
        return false;
    if (commit->request.unattended && workspace_standing(ws)->resumed && plan_has_changes(plan))
        return FAIL(EAGAIN,
                    "the edits were resumed from an earlier mount, and this one only browsed");
    if (!hold_for_warnings(plan, commit->to.accepted))
        return false;
    return review_checksums(&commit->review) && claim_output(commit) &&
           announce_saving(&commit->review);
}

static bool secure(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    char target[PATH_MAX];
    if (!commit->review.saves_files &&
        !scratch_keep_companions(ws, &commit->review.plan, commit->swap.anchor))
        return false;
    if (commit->elsewhere)
        return scratch_evacuate(ws, commit->to.output, false);
    if (!commit->request.last)
        return scratch_flatten(ws) && files_sync_all(ws);
    if (!setup_target(workspace_setup(ws), target) || !scratch_evacuate(ws, target, false))
        return false;
    return !has_work(commit) || files_sync_all(ws);
}

/* The history ends with the commit anyway, so it gives way if that is what makes the files fit. */
static void make_room(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    uint64_t superseded = workspace_staged_files(ws)->superseded, needed = 0;
    char folder[PATH_MAX];
    struct stat here, stage;
    struct statvfs disk;
    path_folder(folder, commit->swap.anchor);
    if (!superseded || stat(folder, &here) != 0 ||
        stat(commit->review.setup.stage->folder, &stage) != 0 || here.st_dev != stage.st_dev ||
        statvfs(folder, &disk) != 0)
        return;
    VEC_EACH (file, &commit->review.layout.files)
        needed += file->changed || commit->to.output ? file->size : 0;
    uint64_t available = disk.f_bavail * disk.f_frsize;
    if (needed + ROOM_TO_SPARE > available && needed <= available + superseded)
        steps_give_way(ws, needed + ROOM_TO_SPARE - available);
}

static enum swap_keep what_to_keep(const struct commit *commit)
{
    if (commit->review.plan.source->fault_counts[FAULT_REPAIRABLE])
        return KEEP_AS_DAMAGED;
    return keeps_backup(commit) ? KEEP_AS_BAK : KEEP_NOTHING;
}

static bool produce(struct commit *commit)
{
    const struct layout *layout = &commit->review.layout;
    make_room(commit);
    commit->swap.keep = what_to_keep(commit);
    int64_t start = clock_steady();
    bool written = output_over_source(layout, &commit->swap, saved_companions(commit));
    progress_end();
    if (written && !commit->to.room && !keeps_backup(commit))
        in_place_suggest(layout, clock_steady() - start);
    return written && review_written(&commit->review);
}

/* The journal that takes over once the model is saved. */
static bool describe_next(const struct commit *commit, struct buf *next)
{
    return commit->request.last ||
           scratch_describe(commit->ws, layout_model_name(&commit->review.layout), next);
}

/* The files are written anew after all, which is the time to make room in their headers. */
static bool lay_out_with_room(struct commit *commit)
{
    struct review *review = &commit->review;
    commit->to.room = ROOM_MAKE;
    layout_free(&review->layout);
    if (!review_lay_out(&review->plan, &review->layout, commit->to))
        return false;
    return hold_for_problems(&review->plan);
}

static bool overwrite(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    const struct layout *layout = &commit->review.layout;
    if (!commit->to.room || commit->to.output || !in_place_has_work(layout))
        return true;
    AUTO_BUF struct buf next = {0};
    if (!describe_next(commit, &next))
        return false;
    enum in_place_outcome outcome = in_place_commit(ws, layout, &next, keeps_backup(commit));
    if (outcome == IN_PLACE_DECLINED)
        return lay_out_with_room(commit);
    if (outcome == IN_PLACE_FAILED)
        return false;
    commit->overwritten = commit->swap.switched = true;
    commit->swap.stage = workspace_stage(ws);
    if (outcome == IN_PLACE_DONE)
        notice("saved %s in place", commit->swap.anchor);
    return outcome == IN_PLACE_DONE;
}

static bool prepare_stage(void *context)
{
    struct commit *commit = context;
    struct workspace *ws = commit->ws;
    struct swap *swap = &commit->swap;
    AUTO_BUF struct buf next = {0};
    /* Replacing several files needs a note of intent even without edits, as in a repair. */
    bool needs_stage = workspace_has_journal(ws) || (swap->files.count && !swap->creates);
    if (!needs_stage || commit->elsewhere)
        return true;
    swap->stage = workspace_stage(ws);
    return describe_next(commit, &next) && stage_prepare_next(workspace_stage(ws), &next);
}

static bool create(struct commit *commit)
{
    if (!commit->to.output)
        return true;
    make_room(commit);
    return new_output_save(&commit->review, &commit->swap,
                           (struct last_step){prepare_stage, commit});
}

static bool prepare(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    struct swap *swap = &commit->swap;
    if (!prepare_stage(commit))
        return false;
    /* Links to the originals will hide what their ctimes say, so this is the time to look. */
    if (swap_links_originals(swap) && !source_check_in_place(workspace_source(ws)))
        return false;
    if (!swap->files.count)
        return true;
    if (!swap_prepare(swap))
        return false;
    /* A switch link that could not be built has linked the originals and let go of them again. */
    return swap->files.count == 1 || swap->is_linked || source_mark_unchanged(workspace_source(ws));
}

static bool flip(struct commit *commit)
{
    struct swap *swap = &commit->swap;
    if (!swap->files.count) {
        swap->switched = true;
        return true;
    }
    struct companions *companions = saved_companions(commit);
    if (companions && !plan_check_files_in_place(&commit->review.plan, companions))
        return false;
    return source_check_in_place(commit->review.plan.source) && swap_switch(swap);
}

static void report_outcome(const struct commit *commit)
{
    VEC_EACH (file, &commit->review.layout.files)
        if (file->changed && file->shard && file->shard->status.st_nlink > 1)
            notice("%s had other hard links, which keep the old bytes", file->name);
    notice("saved %s", commit->swap.anchor);
}

static bool settle(struct commit *commit)
{
    struct swap *swap = &commit->swap;
    if (!swap->files.count)
        return !swap->stage || stage_advance(swap->stage);
    if (!swap_finish(swap))
        return false;
    report_outcome(commit);
    return true;
}

/* The new files must hold what the tree says, since its nodes are about to point into them. */
static bool matches_plan(const struct source *source, const struct plan *plan)
{
    /* An edit of a pipeline's index can make a component of what were companions. */
    size_t joined = 0;
    VEC_EACH (tensor, &source->model.tensors)
        joined += component_of(plan->source, tensor->name) == NOT_FOUND;
    bool matches = source->model.tensors.count - joined == plan->tensors.count;
    VEC_EACH (tensor, &plan->tensors) {
        const struct tensor *found = source_find(source, tensor->name);
        matches = matches && found && found->size == tensor->size;
    }
    return matches || FAIL(ESTALE, "%s was changed by another program", source->path);
}

/* The model is found by its name, since a folder output may have carried other models along. */
static bool locate_saved(const struct commit *commit, PATH_OUT(path))
{
    if (review_form(commit->to.output) != FORM_FOLDER)
        return path_copy(path, commit->swap.anchor);
    return path_join(path, commit->swap.anchor, layout_model_name(&commit->review.layout));
}

static bool show_new_model(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    char path[PATH_MAX];
    struct source_options options = {.variant = workspace_options(ws)->source.variant};
    AUTO_SOURCE struct source *source = NULL;
    if (!commit->swap.files.count && !commit->overwritten)
        source = source_ref(workspace_source(ws));
    else if (locate_saved(commit, path))
        source = source_open_with(path, options);
    if (!source || !matches_plan(source, &commit->review.plan))
        return false;
    bool fits_old_folder = !commit->review.saves_files && old_folder_fits_plan(&commit->review);
    const char *output = commit->elsewhere ? commit->to.output : NULL;
    return afresh_show_saved(ws, (struct saved_model){source, output, fits_old_folder});
}

/* An edit of a pipeline's index can bring in a component that would only mount read-only. */
static void stop_if_unwritable(const struct commit *commit)
{
    struct workspace *ws = commit->ws;
    const struct source *source = workspace_source(ws);
    if (source_is_writable(source) && !source->fault_counts[FAULT_REPAIRABLE] &&
        !source->fault_counts[FAULT_DATA_MISSING])
        return;
    error_set(EROFS,
              "%s has gained a component that stfs cannot write, so further edits need a "
              "new mount with -o output=PATH",
              source->path);
    workspace_freeze_after_saving(ws);
    if (!commit->request.ends_mount)
        notice_last_error();
}

static bool rebase(struct commit *commit)
{
    struct workspace *ws = commit->ws;
    if (!commit->swap.files.count && !commit->swap.stage)
        return true;
    if (!commit->request.last && !show_new_model(commit))
        return false;
    if (!commit->request.last && source_is_pipeline(workspace_source(ws)))
        stop_if_unwritable(commit);
    if (!commit->elsewhere)
        return !commit->swap.stage || staged_sweep(workspace_staged_files(ws));
    if (!commit->request.last && !commit->request.ends_mount && !workspace_standing(ws)->frozen)
        notice("any further edits in this mount go to %s too", commit->to.output);
    return afresh_leave_stage(ws);
}

/* Leaves the last error saying how things stand. Returns whether the model was saved after all. */
static bool handle_failure(struct commit *commit, enum state state)
{
    struct workspace *ws = commit->ws;
    struct error cause = *last_error();
    if (commit->swap.switched && state == REBASE) {
        error_prefix("the model is saved, but tidying up failed");
        workspace_freeze_after_saving(ws);
        notice_last_error();
        return true;
    }
    if (commit->swap.switched) {
        if (state == OVERWRITE)
            error_prefix("the commit in place was cut off; loaders may refuse the model until the "
                         "next stfs command on it, after any unmount, has finished the commit");
        else
            error_prefix("the commit was cut short; the model is whole, and the next stfs command "
                         "on it will finish the commit or keep the edits");
        return workspace_freeze(ws);
    }
    if (state >= WRITE && !swap_undo(&commit->swap)) {
        notice_last_error();
        /* Only the note of intent knows what is left to undo, so it must last until a recovery. */
        if (state >= PREPARE && commit->swap.files.count > 1 && last_error()->code != ENOSPC)
            workspace_freeze(ws);
    }
    /* Linking the originals, and unlinking them again, has moved their ctimes. */
    if (state >= PREPARE && swap_links_originals(&commit->swap) && cause.code != ESTALE &&
        !source_mark_unchanged(workspace_source(ws)))
        notice_last_error();
    /* The edits and their history may now wait for a long time, so they are synced. */
    if (commit->request.last && cause.code != EINTR && !workspace_standing(ws)->frozen &&
        !files_sync_history(ws))
        notice_last_error();
    *last_error() = cause;
    return fail_as_unsaved(commit->swap.anchor);
}

static bool run(struct commit *commit)
{
    static bool (*const leave[])(struct commit *) = {
        [REVIEW] = review, [SECURE] = secure, [OVERWRITE] = overwrite,
        [CREATE] = create, [WRITE] = produce, [PREPARE] = prepare,
        [SWITCH] = flip,   [SETTLE] = settle, [REBASE] = rebase,
    };
    for (enum state state = REVIEW; state != DONE; state++) {
        if (commit->overwritten || commit->swap.creates)
            state = REBASE;
        if (state <= SWITCH && !work_check_wanted())
            return handle_failure(commit, state);
        /* From the switch on, stopping would cost more than going on. */
        if (state >= SWITCH)
            work_hold_cancellation();
        bool left = leave[state](commit);
        if (state >= SWITCH)
            work_allow_cancellation();
        if (!left)
            return handle_failure(commit, state);
    }
    return true;
}

/* Syncing on such a disk would fail, and cast doubt on edits that can still be saved elsewhere. */
static bool check_not_stranded(const struct stage *stage)
{
    if (!stage_is_stranded(stage))
        return true;
    return FAIL(EROFS,
                "the disk of %s has gone read-only; save its edits elsewhere with `stfs commit -o "
                "output=PATH`",
                stage->folder);
}

static bool commit_inside_gate(struct workspace *ws, struct commit_request request)
{
    assert(thread_has_gate());
    struct setup setup = workspace_setup(ws);
    struct commit commit = {ws, request, review_destination(setup)};
    commit.elsewhere = request.output && !setup_has_output(setup, request.output);
    if (commit.elsewhere)
        commit.to.output = request.output;
    if (commit.elsewhere || request.shard_size)
        commit.to.shard_size = request.shard_size;
    if (request.carry.count)
        commit.to.carry = request.carry;
    commit.to.force = request.force;
    if (request.in_place)
        commit.to.room = ROOM_KEEP;
    /* What is written in place cannot be taken back. */
    commit.to.value_check = commit.to.room ? CHECK_NOW : CHECK_AS_WRITTEN;
    commit.to.accepted = workspace_options(ws)->accepted | request.accepted;
    if (!workspace_check_usable(ws))
        return false;
    if (!commit.elsewhere && (!workspace_check_writable(ws) || !check_not_stranded(setup.stage)))
        return false;
    /* Browsing leaves nothing to review. */
    if (!commit.to.output && !workspace_may_have_edits(ws) &&
        !workspace_source(ws)->fault_counts[FAULT_REPAIRABLE])
        return command_check_no_writer(ws);

    AUTO_SOURCE struct source *old = source_ref(workspace_source(ws));
    commit.swap.anchor = commit.to.output ? commit.to.output : old->path;
    bool was_idle = workspace_locks(ws)->idle;
    locks_set_idle(workspace_locks(ws), false);
    bool saved = run(&commit);
    if (saved && request.saved && (commit.swap.files.count || commit.overwritten))
        buf_str(request.saved, commit.swap.anchor);
    readers_admit(ws);
    locks_set_idle(workspace_locks(ws), was_idle);
    review_free(&commit.review);
    swap_free(&commit.swap);
    return saved;
}

bool commit(struct workspace *ws, struct commit_request request)
{
    if (request.last)
        workspace_enter_gate(ws);
    else if (!command_begin(ws))
        return false;
    bool has_no_edits =
        workspace_standing(ws)->frozen_after_saving || workspace_options(ws)->read_only;
    bool saved = (has_no_edits && !request.output) || commit_inside_gate(ws, request);
    workspace_leave_gate(ws);
    return saved;
}
