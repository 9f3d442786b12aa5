#include "workspace/files.h"

#include "base/clock.h"
#include "base/report.h"
#include "draft/roles.h"
#include "expr/overlay.h"
#include "stage/staged_state.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

static bool open_locked(struct draft *draft, struct node *node)
{
    assert(thread_has_lock_exclusively());
    if (!node->open) {
        if (!node->parent)
            return FAIL_CODE(ESTALE);
        AUTO_EXPR struct expr *bytes = face_expr(&node->face, draft->source);
        if (!bytes)
            return false;
        node->open = mem_zeroed(1, sizeof *node->open);
        if (!node->open)
            return false;
        node->open->bytes = expr_hold(bytes);
    }
    node_ref(node)->open->opens++;
    return true;
}

static void close_locked(struct draft *draft, struct node *node)
{
    assert(thread_has_lock_exclusively());
    if (--node->open->opens == 0) {
        draft_retire(draft, node->open->bytes);
        free(node->open);
        node->open = NULL;
    }
    node_unref(node, 1);
}

bool files_open(struct workspace *ws, struct node *node)
{
    draft_lock(&ws->draft);
    bool opened = open_locked(&ws->draft, node);
    draft_unlock(&ws->draft);
    return opened;
}

void files_close(struct workspace *ws, struct node *node)
{
    draft_lock(&ws->draft);
    close_locked(&ws->draft, node);
    draft_unlock(&ws->draft);
}

struct expr *files_hold_bytes(struct workspace *ws, const struct node *node)
{
    workspace_lock_shared(ws);
    struct expr *held = expr_hold(node->open->bytes);
    workspace_unlock_shared(ws);
    return held;
}

static bool count_writer(struct draft *draft, struct node *node)
{
    /* Its bytes may live on under a name that stfs gave them, so only its own writers may go on. */
    if (!node->parent && !(node->open && node->open->writers))
        return FAIL_CODE(ESTALE);
    if (!open_locked(draft, node))
        return false;
    node->open->writers++;
    node->open->closed_at = 0;
    return true;
}

bool files_open_writer(struct workspace *ws, struct node *node, struct writer *writer)
{
    assert(thread_has_gate());
    *writer = (struct writer){node, steps_caller(ws)};
    if (!workspace_check_writable(ws) || !VEC_RESERVE(&ws->writers, 1))
        return false;
    draft_lock(&ws->draft);
    bool counted = count_writer(&ws->draft, node);
    draft_unlock(&ws->draft);
    if (!counted)
        return false;
    steps_end_if_paused(ws);
    ws->writers.items[ws->writers.count++] = writer;
    const struct staged_file *staged = node->open->bytes->staged;
    if (staged && !staged->sealed && staged_is_shared(staged))
        expr_seal(node->open->bytes);
    if (staged && node->parent && steps_cover(ws, node, &writer->process))
        writer->staged_id = staged->id;
    return true;
}

bool files_open_first_writer(struct workspace *ws, struct node *node, struct writer *writer)
{
    if (!files_open_writer(ws, node, writer))
        return false;
    /* If this fails, the first write tries again before it touches a byte. */
    (void)!staged_set_open(node->face.bytes->staged, true);
    return true;
}

/* A frozen workspace's journal may belong to the next model already. */
static bool record_staged(struct workspace *ws, const struct node *node, bool is_whole)
{
    struct staged_file *staged = node->open->bytes->staged;
    if (!staged || ws->standing.frozen)
        return true;
    while (!staged_set_open(staged, staged->open && !is_whole))
        if (!steps_make_room(ws))
            return false;
    return true;
}

/* Lets go of the older bytes that the writing has hidden. If that fails, they only take room. */
static void drop_hidden_bytes(struct workspace *ws, const struct node *node)
{
    if (!node->face.bytes || node->face.bytes->kind != &overlay_kind)
        return;
    AUTO_EXPR struct expr *tidy = overlay_without_hidden(node->face.bytes);
    if (!tidy || tidy == node->face.bytes)
        return;
    AUTO_CHANGE struct change change = {0};
    struct face face = node->face;
    face.bytes = tidy;
    change_set_in_place(&change, node_path(node, &change.arena), &face);
    (void)!steps_apply_quietly(ws, &change);
}

void files_close_writer(struct workspace *ws, struct writer *writer)
{
    struct node *node = writer->node;
    workspace_enter_gate(ws);
    bool is_last = node->open->writers == 1;
    if (!record_staged(ws, node, is_last))
        notice_last_error();
    else if (is_last)
        drop_hidden_bytes(ws, node);

    size_t position = ws->writers.count - 1;
    while (ws->writers.items[position] != writer)
        position--;
    ws->writers.items[position] = ws->writers.items[--ws->writers.count];
    steps_begin_pause(ws);
    draft_lock(&ws->draft);
    node->open->writers--;
    close_locked(&ws->draft, node);
    draft_unlock(&ws->draft);
    workspace_leave_gate(ws);
}

static void set_closed_at(struct workspace *ws, const struct node *node, int64_t time)
{
    draft_lock(&ws->draft);
    node->open->closed_at = time;
    draft_unlock(&ws->draft);
}

bool files_flush(struct workspace *ws, struct writer *writer, bool *seems_last)
{
    struct node *node = writer->node;
    pid_t closer = work_caller(), opener = writer->process.id;
    bool by_opener = closer == opener || process_of_thread(closer).id == opener;
    *seems_last = false;
    AUTO_GATE struct workspace *entered = workspace_await_gate(ws);
    if (!entered)
        return false;
    /* A shell empties a file, duplicates the descriptor and closes it, before any write. */
    *seems_last = by_opener && node->open->writers == 1 && expr_size(node->open->bytes);
    if (*seems_last)
        set_closed_at(ws, node, clock_steady());
    return record_staged(ws, node, *seems_last);
}

bool files_reopen_unreleased(struct workspace *ws, int64_t patience)
{
    bool any_left = false;
    /* A release that is on its way may have had to wait for the gate too. */
    int64_t closed_before = clock_steady() - patience;
    workspace_enter_gate(ws);
    VEC_EACH (writer, &ws->writers) {
        const struct node *node = (*writer)->node;
        struct staged_file *staged = node->open->bytes->staged;
        if (!node->open->closed_at)
            continue;
        if (node->open->closed_at > closed_before) {
            any_left = true;
            continue;
        }
        set_closed_at(ws, node, 0);
        /* If this fails, the next write tries again before it touches a byte. */
        if (staged && staged->id == (*writer)->staged_id && !ws->standing.frozen)
            (void)!staged_set_open(staged, true);
    }
    workspace_leave_gate(ws);
    return any_left;
}

bool files_sync(struct workspace *ws, struct node *node)
{
    if (ws->options.read_only)
        return true;
    workspace_lock_shared(ws);
    AUTO_HELD struct expr *held = expr_hold(node->face.bytes);
    workspace_unlock_shared(ws);
    /* Writers to other files go on while the disk takes the bytes. */
    bool is_written_back = !held || !held->staged || staged_write_back(held->staged);
    if (!is_written_back)
        workspace_enter_gate(ws);
    AUTO_GATE struct workspace *entered = is_written_back ? workspace_await_gate(ws) : ws;
    return entered && workspace_check_writable(ws) && expr_sync(node->face.bytes) &&
           stage_sync(&ws->stage);
}

static bool sync_used(struct workspace *ws, enum staged_use use)
{
    assert(thread_has_gate());
    for (struct staged_file *staged = ws->journal.staged_files.placed; staged;
         staged = staged->next)
        if (!ws->stage.read_only && staged->uses[use] && !staged_sync(staged))
            return false;
    return stage_sync(&ws->stage);
}

bool files_sync_all(struct workspace *ws)
{
    return ws->stage.read_only || sync_used(ws, USE_SHOWN);
}

/* Tells the journal of the flags that a full disk has kept out of it. */
static bool record_flags(struct workspace *ws)
{
    AUTO_CHANGE struct change change = {0};
    TREE_EACH (node, &ws->draft.tree) {
        const struct staged_file *staged = node->face.bytes ? node->face.bytes->staged : NULL;
        if (staged && staged->suspect && !staged->journal.stamp)
            change_set_in_place(&change, node_path(node, &change.arena), &node->face);
    }
    return steps_apply_quietly(ws, &change);
}

bool files_sync_history(struct workspace *ws)
{
    return record_flags(ws) && files_sync_all(ws) && sync_used(ws, USE_KEPT);
}

bool files_touch(struct workspace *ws, struct node *node)
{
    AUTO_GATE struct workspace *entered = workspace_await_gate(ws);
    if (!entered)
        return false;
    const struct expr *bytes = node->face.bytes;
    /* Input to a view could undo later edits of its tensor, so it has to be written again. */
    if (!expr_is_suspect(bytes) || node_role(&ws->draft, node) == ROLE_VIEW_INPUT ||
        expr_find_lost(bytes))
        return true;
    if (!workspace_check_writable(ws))
        return false;
    enum reach reach = node_reach(&ws->draft, node);
    bool recorded = true;
    for (size_t i = 0; recorded && i < bytes->staged_count; i++)
        recorded = staged_trust(bytes->staged_files[i]);
    draft_lock(&ws->draft);
    draft_count_edit(&ws->draft, reach);
    draft_unlock(&ws->draft);
    ws->standing.resumed = false;
    return recorded;
}

const writer_list *files_writers(const struct workspace *ws)
{
    return &ws->writers;
}
