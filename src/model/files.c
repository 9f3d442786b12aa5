#include "model/files.h"

#include "base/clock.h"
#include "base/report.h"
#include "model/edits.h"
#include "model/nodes.h"
#include "model/staging.h"

#define WRITER_PATIENCE SECOND

static void lock_for(struct workspace *ws, bool writing)
{
    if (writing)
        workspace_enter_gate(ws);
    workspace_lock_exclusive(ws);
}

static void unlock_for(struct workspace *ws, bool writing)
{
    workspace_unlock(ws);
    if (writing)
        workspace_leave_gate(ws);
}

/* A frozen workspace's journal may belong to the next model already. */
static bool record(struct workspace *ws, struct content *content)
{
    return ws->frozen || staging_record(content);
}

static bool add_writer(struct workspace *ws, struct node *node)
{
    if (!workspace_check_writable(ws) || !VEC_RESERVE(&ws->writers, 1))
        return false;
    /* Its bytes may live on under a name that stfs gave them; only its own writers may go on. */
    if (!node->parent && !node->content->writers)
        return FAIL_CODE(ESTALE);
    node->content->writers++;
    node->content->closing = false;
    ws->writers.items[ws->writers.count++] = node;
    /* A full disk must not keep the user from opening a file to shrink it. A write checks again. */
    (void)!record(ws, node->content);
    return true;
}

static void remove_writer(struct workspace *ws, struct node *node)
{
    size_t position = ws->writers.count - 1;
    while (ws->writers.items[position] != node)
        position--;
    ws->writers.items[position] = ws->writers.items[--ws->writers.count];
    node->content->writers--;
    if (!record(ws, node->content))
        notice_last_error();
}

static void forget_if_unused(struct node *node)
{
    if (!node->opens && (!node_is_edited(node) || !node->parent)) {
        content_unref(node->content);
        node->content = NULL;
    }
}

bool files_open(struct workspace *ws, struct node *node, bool writing)
{
    lock_for(ws, writing);
    bool ok = (node->parent || node->opens || FAIL_CODE(ESTALE)) &&
              (node->content || (node->content = node_content(ws, node))) &&
              (!writing || add_writer(ws, node));
    if (ok && !node_ref(node)->opens++)
        content_hold(node->content);
    forget_if_unused(node);
    unlock_for(ws, writing);
    return ok;
}

void files_close(struct workspace *ws, struct node *node, bool writing)
{
    lock_for(ws, writing);
    if (writing)
        remove_writer(ws, node);
    if (!--node->opens)
        content_release(node->content);
    forget_if_unused(node);
    node_unref(node, 1);
    unlock_for(ws, writing);
}

static bool begin_change(struct workspace *ws, struct node *node)
{
    workspace_begin_edit(ws);
    return workspace_check_writable(ws) && edit_stage_content(ws, node);
}

static bool end_change(struct workspace *ws, struct node *node, bool succeeded)
{
    if (node_is_edited(node)) {
        node->mtime = node->content->mtime;
        node->changes++;
        if (node_role(ws, node) != ROLE_SCRATCH)
            workspace_note_change(ws);
    }
    workspace_end_edit(ws);
    return succeeded;
}

bool files_write(struct workspace *ws, struct node *node, const void *data, size_t size,
                 uint64_t offset)
{
    return end_change(ws, node,
                      begin_change(ws, node) && staging_write(node->content, data, size, offset));
}

bool files_truncate(struct workspace *ws, struct node *node, uint64_t size)
{
    workspace_lock_shared(ws);
    bool no_edit = !node_is_edited(node) && node->content->size == size;
    workspace_unlock(ws);
    return no_edit ||
           end_change(ws, node, begin_change(ws, node) && staging_truncate(node->content, size));
}

bool files_allocate(struct workspace *ws, struct node *node, uint64_t offset, uint64_t size,
                    bool keep_size)
{
    uint64_t end;
    if (!add_u64(offset, size, &end) || end > INT64_MAX)
        return FAIL_CODE(EFBIG);
    bool ok = begin_change(ws, node) && staging_allocate(node->content, offset, size) &&
              (keep_size || end <= node->content->size || staging_truncate(node->content, end));
    return end_change(ws, node, ok);
}

bool files_flush(struct workspace *ws, struct node *node, bool last_close)
{
    workspace_begin_edit(ws);
    node->content->closing = last_close && node->content->writers == 1;
    bool ok = record(ws, node->content);
    workspace_end_edit(ws);
    return ok;
}

static bool sync_content(struct workspace *ws, struct content *content)
{
    bool succeeded = staging_sync_data(content);
    workspace_lock_exclusive(ws);
    bool ok = staging_record_sync(content, succeeded);
    workspace_unlock(ws);
    return ok;
}

bool files_sync(struct workspace *ws, struct node *node)
{
    if (ws->options.read_only)
        return true;
    workspace_enter_gate(ws);
    workspace_lock_shared(ws);
    struct content *content = node_is_edited(node) ? content_ref(node->content) : NULL;
    workspace_unlock(ws);
    bool ok = workspace_check_writable(ws) && (!content || sync_content(ws, content)) &&
              stage_sync(&ws->stage);
    content_unref(content);
    workspace_leave_gate(ws);
    return ok;
}

bool files_sync_all(struct workspace *ws)
{
    /* With the gate held, no edited content can leave the tree. */
    VEC(struct content *) edited = {0};
    bool ok = true;
    workspace_lock_shared(ws);
    TREE_EACH (node, &ws->tree)
        ok = ok && (!node_is_edited(node) || VEC_PUSH(&edited, node->content));
    workspace_unlock(ws);
    VEC_EACH (content, &edited)
        ok = ok && sync_content(ws, *content);
    free(edited.items);
    return ok && stage_sync(&ws->stage);
}

bool files_touch(struct workspace *ws, struct node *node)
{
    bool ok = true;
    workspace_begin_edit(ws);
    /* Input to a view could undo later edits of its tensor, so it has to be written again. */
    bool vouched = node_is_edited(node) && node_role(ws, node) != ROLE_VIEW_INPUT;
    struct content *content = vouched ? node->content : NULL;
    for (; ok && content && content_is_suspect(content); content = content->base.uncast) {
        content->suspect = false;
        content->record_due = true;
        workspace_note_change(ws);
        ok = record(ws, content);
    }
    workspace_end_edit(ws);
    return ok;
}

const struct node *files_find_writer(const struct workspace *ws)
{
    VEC_EACH (node, &ws->writers)
        if ((*node)->parent)
            return *node;
    return NULL;
}

void files_enter_gate_quietly(struct workspace *ws)
{
    int64_t deadline = clock_steady() + WRITER_PATIENCE;
    for (workspace_enter_gate(ws); files_find_writer(ws) && clock_steady() < deadline;
         workspace_enter_gate(ws)) {
        workspace_leave_gate(ws);
        clock_sleep(MILLISECOND);
    }
}

bool files_check_no_writer(const struct workspace *ws)
{
    AUTO_ARENA struct arena arena = {0};
    const struct node *writer = files_find_writer(ws);
    const char *path = writer ? node_path(writer, &arena) : NULL;
    return !writer ||
           (path && FAIL(EBUSY, "%s is still open or mapped for writing; close it first", path));
}
