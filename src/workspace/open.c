#include "workspace/open.h"

#include <unistd.h>

#include "base/report.h"
#include "draft/mirror.h"
#include "format/gguf/gguf.h"
#include "format/locate/folder.h"
#include "format/repair.h"
#include "format/sniff.h"
#include "format/tamper.h"
#include "journal/head.h"
#include "journal/resume.h"
#include "journal/v1/v1.h"
#include "open/cut_off.h"
#include "open/damage.h"
#include "open/nearby.h"
#include "open/other_name.h"
#include "open/other_stages.h"
#include "open/stage_note.h"
#include "open/stage_owner.h"
#include "swap/intent.h"
#include "swap/manifest.h"
#include "swap/swap.h"
#include "workspace/internal.h"
#include "workspace/restage.h"
#include "workspace/scratch.h"

static bool is_stage_of_model(const struct workspace *ws)
{
    struct journal_head head;
    if (!path_exists(ws->stage.journal_path))
        return false;
    /* What cannot be read is taken up, so that the user hears of it. */
    if (!head_peek(&ws->stage, &head) || !head.present)
        return true;
    return head.on_output ? str_eq(head.model, path_name(ws->model)) : intent_exists(&ws->stage);
}

/* A model folder that began as an output has its stage beside it, until that mount ends. */
static bool find_stage_of_folder(struct workspace *ws)
{
    if (*ws->output || ws->options.read_only || path_exists(ws->stage.journal_path))
        return true;
    path_folder(ws->output, ws->model);
    if (!workspace_locate_stage(ws) || !is_stage_of_model(ws))
        *ws->output = '\0';
    return workspace_locate_stage(ws);
}

/* It is made only when it is needed, but a wrong path is refused at once. */
static bool find_stage_parent(struct workspace *ws, const char *given)
{
    char folder[PATH_MAX];
    if (path_exists(given))
        return path_real(ws->stage_parent, given) &&
               (path_is_folder(given) || FAIL(ENOTDIR, "it is not a folder"));
    if (!path_in_real_folder(ws->stage_parent, given))
        return false;
    path_folder(folder, ws->stage_parent);
    if (!path_is_folder(folder))
        return FAIL(ENOTDIR, "%s is not a folder", folder);
    return access(folder, W_OK | X_OK) == 0 || FAIL_ERRNO("cannot create %s", ws->stage_parent);
}

static bool locate_stage(void *ws)
{
    return workspace_locate_stage(ws);
}

static bool find_places(struct workspace *ws, const struct opening *opening)
{
    const struct model_options *options = &opening->options;
    ws->folder_was_named = names_a_folder(opening->source);
    /* Edits for an output can have been staged only under -o repair, if the index is missing. */
    bool repairing = options->repair || (opening->purpose == OPEN_TO_MANAGE && options->output);
    if (!locate_given(ws->model, opening->source, options->source.variant, repairing))
        return false;
    if (options->output && !path_in_real_folder(ws->output, options->output))
        return FAIL_IN("output=%s", options->output);
    if (options->stage && !options->read_only && !find_stage_parent(ws, options->stage))
        return FAIL_IN("stage=%s", options->stage);
    if (!workspace_locate_stage(ws))
        return false;
    bool has_choice = ws->folder_was_named && !options->read_only && !options->source.variant;
    if (has_choice && !v1_pick_model(ws->model, &ws->stage, locate_stage, ws))
        return false;
    return find_stage_of_folder(ws);
}

static bool fail_as_never_written(const char *path, bool is_checkpoint)
{
    if (is_checkpoint)
        return FAIL(EROFS, "%s is a PyTorch checkpoint, which stfs never writes", path);
    return FAIL(EROFS, "%s is opened with -o dequantize, so stfs never writes it", path);
}

static bool may_replace(const char *path, bool has_edits)
{
    char real[PATH_MAX], folder[PATH_MAX];
    if (sniff_checkpoint(path))
        return fail_as_never_written(path, true);
    /* Edits that are staged there already can be listed and saved elsewhere. */
    if (!has_edits && is_in_hub_cache(path))
        return FAIL(EROFS, "%s is in the Hugging Face cache, which stfs never rewrites", path);
    if (!path_real(real, path))
        return true; /* opening it says what is wrong */
    path_folder(folder, real);
    if (access(real, W_OK) != 0)
        return FAIL(EROFS, "you may not write %s", real);
    return access(folder, W_OK) == 0 || FAIL(EROFS, "you may not write in %s", folder);
}

/* The last error gives the reason. Staged edits must not be passed over in silence. */
static bool fall_back_to_reading(struct workspace *ws, const struct opening *opening,
                                 const char *advice)
{
    if (opening->purpose == OPEN_TO_MANAGE && path_exists(ws->stage.journal_path))
        return FAIL_HINT("the edits stay in %s", ws->stage.folder);
    if (opening->purpose == OPEN_TO_MOUNT)
        notice("%s; mounting read-only (%s)", last_error()->message, advice);
    ws->options.read_only = true;
    stage_close(&ws->stage);
    locks_release(&ws->locks);
    return true;
}

/* Edits on a disk that has gone read-only can still be listed, and saved elsewhere. */
static bool is_rescuing(const struct workspace *ws, const struct opening *opening)
{
    return opening->purpose == OPEN_TO_MANAGE && stage_is_stranded(&ws->stage);
}

static bool check_replaceable(struct workspace *ws, const struct opening *opening, const char *path)
{
    bool has_edits = opening->purpose == OPEN_TO_MANAGE && path_exists(ws->stage.journal_path);
    if (ws->options.read_only || *ws->output || is_rescuing(ws, opening))
        return true;
    bool is_replaceable = ws->options.source.dequantize ? fail_as_never_written(ws->model, false)
                                                        : may_replace(path, has_edits);
    return is_replaceable || fall_back_to_reading(ws, opening, "to edit it, add -o output=PATH");
}

static bool take_locks(struct workspace *ws)
{
    bool only_reads = ws->options.read_only;
    bool writes_model = !only_reads && !ws->options.output;
    if (!writes_model || locks_are_shared_by_others(NULL, ws->model))
        locks_wait_for_commit(ws->model);
    if (writes_model && !locks_take(&ws->locks, ws->model))
        return false;
    if (!writes_model && !only_reads && !locks_share(&ws->locks, ws->model))
        return false;
    return !*ws->output || locks_take(&ws->locks, ws->output);
}

/* The model is found by its name, since others may have joined it in its folder. */
static bool locate_output(const struct workspace *ws, const struct journal_head *head,
                          PATH_OUT(model))
{
    return head->on_output && path_is_folder(ws->output)
               ? path_join(model, ws->output, head->model)
               : locate_variant(model, ws->output, ws->options.source.variant);
}

/* The file whose swap the stage may hold a note of. */
static bool find_anchor(struct workspace *ws, const struct journal_head *head, PATH_OUT(anchor))
{
    struct other_name other;
    if (*ws->output && head->on_output && path_exists(ws->output))
        return locate_output(ws, head, anchor);
    if (*ws->output)
        return path_copy(anchor, ws->output);
    return other_name_find(&other, &ws->stage, ws->model) &&
           path_copy(anchor, other.leads_here ? other.path : ws->model);
}

static bool recover_stage(struct workspace *ws, struct journal_head *head)
{
    bool exists;
    char anchor[PATH_MAX];
    if (!stage_owner_follow_move(workspace_setup(ws), &ws->standing.has_edits_elsewhere) ||
        !stage_probe(&ws->stage, &exists))
        return false;
    if (!exists)
        return *ws->output || manifest_end_earlier(ws->model);
    if (!stage_attach(&ws->stage) || !head_read(&ws->stage, head))
        return false;
    if (ws->stage.read_only && !intent_exists(&ws->stage))
        return true;
    if (!find_anchor(ws, head, anchor) || !cut_off_recover(&ws->stage, anchor))
        return false;
    if (!swap_recover(&ws->stage, anchor) || !head_read(&ws->stage, head))
        return false;
    return head->present || stage_destroy(&ws->stage);
}

static bool check_output(struct workspace *ws, const struct opening *opening,
                         const struct journal_head *head)
{
    if (!*ws->output)
        return true;
    ws->output_pending = swap_can_create(ws->output);
    bool is_in_the_way = !ws->output_pending && !head->on_output;
    if (is_in_the_way && head->present)
        return FAIL(EEXIST,
                    "the output %s has appeared since edits were staged for it; remove it, or "
                    "save them elsewhere with `stfs commit SOURCE -o stage=%s,output=PATH`",
                    ws->output, ws->stage.folder);
    if (is_in_the_way && opening->purpose != OPEN_TO_MANAGE)
        return fail_as_existing_output(ws->output);
    return is_rescuing(ws, opening) || output_check_folder(ws->output);
}

/* Edits can have been staged only under -o repair, which need not be given again. */
static bool is_repairing(const struct workspace *ws, const struct opening *opening)
{
    return ws->options.repair ||
           (opening->purpose == OPEN_TO_MANAGE && stage_is_attached(&ws->stage));
}

static struct source *read_source(struct workspace *ws, const struct opening *opening,
                                  const struct journal_head *head, const char *path)
{
    struct source_options options = ws->options.source;
    options.for_repair = is_repairing(ws, opening);
    struct source *source = v1_open_source(&ws->stage, head, path, options);
    if (source)
        source->folder_was_named = ws->folder_was_named;
    return source;
}

static struct source *open_locked(struct workspace *ws, const struct opening *opening,
                                  const struct journal_head *head, const char *path)
{
    struct source *source = read_source(ws, opening, head, path);
    if (!source || !source_has_parts(source) || ws->options.read_only)
        return source;
    /* The shards' names are known only now, and a commit of one of them may just have ended. */
    if (!(ws->output_pending ? workspace_share_source : workspace_lock_source)(ws, source)) {
        error_classify(ERROR_IN_USE);
        source_unref(source);
        return NULL;
    }
    if (source->index_origin == INDEX_MISSING || source_check_in_place(source))
        return source;
    source_unref(source);
    return read_source(ws, opening, head, path);
}

/* Whatever led here, a commit must have somewhere else to go than such a source. */
static bool check_checkpoint(struct workspace *ws, const struct opening *opening,
                             const struct source *source)
{
    bool is_own_output = setup_is_on_output(workspace_setup(ws));
    if (!is_own_output)
        warn_of_idle_options(source, ws->options.source);
    bool is_never_written = !source_is_writable(source) || source->is_dequantised;
    if (!is_never_written || ws->options.read_only || ws->output_pending)
        return true;
    fail_as_never_written(source->path, !source_is_writable(source));
    return !is_own_output && fall_back_to_reading(ws, opening, "to edit it, add -o output=PATH");
}

static bool judge_damage(struct workspace *ws, const struct opening *opening, struct source *source)
{
    struct damage_case use = {.repairs = is_repairing(ws, opening),
                              .is_copied = *ws->output,
                              .is_only_shown = opening->options.read_only,
                              .has_edits = stage_is_attached(&ws->stage),
                              .is_quiet = opening->purpose == OPEN_TO_MANAGE};
    bool begins_repair = ws->options.repair && !ws->options.read_only && !use.has_edits;
    if ((begins_repair && !repair_check_dtypes(source)) || !damage_judge(source, &ws->options, use))
        return false;
    return damage_check_writable(source, &ws->options, use) ||
           fall_back_to_reading(ws, opening, "-o repair mends it");
}

static bool load_source(struct workspace *ws, const struct opening *opening,
                        const struct journal_head *head, const char *path)
{
    bool from_output = setup_is_on_output(workspace_setup(ws));
    AUTO_SOURCE struct source *source = open_locked(ws, opening, head, path);
    if (!source || !check_checkpoint(ws, opening, source))
        return false;
    if (ws->output_pending && !gguf_check_output(source, ws->output))
        return false;
    bool is_loaders_choice = ws->folder_was_named && !from_output && !head->present;
    if (is_loaders_choice && !note_other_models(source, ws->options.source.variant))
        return false;
    VEC_EACH (shard, &source->shards)
        if (source_has_parts(source) && shard->file.fd >= 0 &&
            !check_replaceable(ws, opening, shard->file.path))
            return false;
    if (!judge_damage(ws, opening, source))
        return false;
    /* A commit in place needs an index to replace, and creating one harms nothing. */
    if (source->index_origin == INDEX_MISSING && !ws->options.read_only && !*ws->output)
        return repair_create_index(source) && load_source(ws, opening, head, path);
    if (!name_model_by_existing_file(ws->model))
        return false;
    bool writes_model = !ws->options.read_only && !*ws->output;
    if (opening->purpose == OPEN_TO_MOUNT && writes_model && !source_has_parts(source))
        warn_of_lone_shard(ws->model);
    struct setup setup = workspace_setup(ws);
    other_stages_tell(source, ws->options.read_only ? NULL : &setup);
    warn_of_edits_nearby(setup);

    bool resuming = head->present && !ws->options.read_only;
    ws->draft.nested = resuming ? head->tree : ws->options.tree;
    return mirror_source(&ws->draft, source, MIRROR_AFRESH);
}

static bool load(struct workspace *ws, const struct opening *opening,
                 const struct journal_head *head)
{
    char path[PATH_MAX];
    bool from_output = setup_is_on_output(workspace_setup(ws));
    bool located = from_output ? locate_output(ws, head, path) : path_copy(path, ws->model);
    if (!located)
        return false;
    if (!load_source(ws, opening, head, path)) {
        error_classify(ERROR_SOURCE);
        return false;
    }
    bool resuming = head->present && !ws->options.read_only;
    if (resuming && !restage_edits(ws, opening))
        return false;
    /* Whoever names a stage itself may only be looking, which must not make it theirs. */
    if (!setup_names_its_stage(workspace_setup(ws)))
        stage_note_update(workspace_setup(ws), &ws->journal, ws->draft.source);
    return true;
}

static bool open_into(struct workspace *ws, const struct opening *opening)
{
    struct journal_head head = {0};
    if (!find_places(ws, opening) || !check_replaceable(ws, opening, ws->model))
        return false;
    /* These leave the model's usual stage closed. */
    if (ws->options.read_only || ws->options.output || ws->options.stage)
        cut_off_recover_model(ws->model, ws->options.stage);
    if (!stage_owner_check(workspace_setup(ws)) || !take_locks(ws))
        return false;
    if (!ws->options.read_only && !recover_stage(ws, &head))
        return false;
    if (!check_output(ws, opening, &head))
        return false;
    if (!ws->output_pending)
        locks_drop_shares(&ws->locks);
    return load(ws, opening, &head);
}

struct workspace *workspace_open(const struct opening *opening)
{
    struct workspace *ws = workspace_new(&opening->options);
    if (!ws)
        return NULL;
    /* The mount that made the steps may have had a larger bound, which a command must not undo. */
    if (opening->purpose == OPEN_TO_MANAGE && !opening->options.has_history_limit)
        ws->options.history_limit = UINT64_MAX;
    workspace_enter_gate(ws);
    bool opened = open_into(ws, opening);
    workspace_leave_gate(ws);
    if (opened)
        return ws;
    workspace_free(ws);
    return NULL;
}

void workspace_close(struct workspace *ws)
{
    if (!ws)
        return;
    bool is_blank = stage_is_attached(&ws->stage) && !ws->stage.length;
    if (is_blank && workspace_check_writable(ws) && !stage_withdraw(&ws->stage))
        notice_last_error();
    workspace_free(ws);
}

bool workspace_has_stage(const struct opening *opening)
{
    struct workspace *ws = workspace_new(&opening->options);
    char folder[PATH_MAX];
    bool exists = ws && find_places(ws, opening) &&
                  (path_exists(ws->stage.folder) ||
                   stage_owner_find_left_behind(workspace_setup(ws), folder));
    workspace_free(ws);
    return exists;
}

static bool drop_stage(struct workspace *ws, const struct opening *opening)
{
    bool exists;
    if (!find_places(ws, opening) || !stage_owner_check(workspace_setup(ws)) || !take_locks(ws))
        return false;
    if (!stage_probe(&ws->stage, &exists) || !stage_attach(&ws->stage))
        return false;
    if (intent_exists(&ws->stage))
        return FAIL(EBUSY, "an interrupted commit must be finished first; `stfs status` says what "
                           "is in its way");
    if (journal_may_hold_scratch(&ws->stage))
        return scratch_evacuate_stage(ws);
    return stage_destroy(&ws->stage);
}

bool workspace_drop_stage(const struct opening *opening)
{
    struct workspace *ws = workspace_new(&opening->options);
    bool dropped = ws && drop_stage(ws, opening);
    workspace_free(ws);
    return dropped;
}
