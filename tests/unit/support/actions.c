#include "support/actions.h"

#include <stdio.h>

#include "base/clock.h"
#include "ops/edit.h"
#include "ops/verbs.h"
#include "support/harness.h"
#include "workspace/directory.h"
#include "workspace/files.h"
#include "workspace/internal.h"
#include "workspace/open.h"
#include "workspace/steps.h"
#include "workspace/writes.h"

struct workspace *open_workspace(const char *source, struct model_options options)
{
    return workspace_open(&(struct opening){source, options, OPEN_TO_MOUNT});
}

struct node *find_node(struct workspace *ws, const char *path)
{
    struct node *node = tree_find(&ws->draft.tree, ws->draft.tree.root, path);
    if (!node)
        fail_at(__FILE__, __LINE__, "no such file", path);
    return node;
}

void check_file(struct workspace *ws, const char *path, const char *expected, bool flagged)
{
    const struct node *node = tree_follow(&ws->draft.tree, find_node(ws, path));
    describe_case("%s", path);
    REQUIRE(node);
    AUTO_BUF struct buf text = read_face(ws, &node->face);
    REQUIRE(text.length == strlen(expected) && str_eq(text.data, expected));
    REQUIRE(expr_is_suspect(node->face.bytes) == flagged);
}

static struct buf bytes_to_write(const struct action *action)
{
    struct buf bytes = {0};
    if (action->text)
        buf_str(&bytes, action->text);
    else if (action->verb == WRITE)
        buf_random(&bytes, action->size,
                   (uint64_t)action->seed << 56 | action->offset << 32 | action->size);
    return bytes;
}

static bool change_bytes(struct workspace *ws, const struct action *action, const struct buf *bytes)
{
    struct writer writer;
    bool seems_last;
    workspace_enter_gate(ws);
    bool opened = files_open_writer(ws, find_node(ws, action->path), &writer);
    workspace_leave_gate(ws);
    if (!opened)
        return false;
    bool ok = action->verb == WRITE
                  ? writer_write(ws, &writer, bytes->data, bytes->length, action->offset)
                  : writer_truncate(ws, &writer, action->size);
    ok = files_flush(ws, &writer, &seems_last) && ok;
    files_close_writer(ws, &writer);
    return ok;
}

static bool change_names(struct workspace *ws, const struct action *action)
{
    struct node *root = ws->draft.tree.root;
    if (action->verb == CREATE)
        return directory_make(ws, root, action->path, S_IFREG | FILE_MODE);
    if (action->verb == RENAME)
        return directory_rename(ws, find_node(ws, action->path), root, action->text);
    return directory_remove(ws, find_node(ws, action->path));
}

static bool run_command(struct workspace *ws, const struct action *action)
{
    char count[24];
    const char *pattern = action->path, *operand = action->verb == CAST ? "F32" : count;
    struct request request = {
        .json = true, .arguments = {{&operand, 1}}, .globs = {&pattern, pattern != NULL}};
    AUTO_BUF struct buf out = {0};
    snprintf(count, sizeof count, "%" PRIu64, (uint64_t)action->size);
    if (action->verb == CAST || action->verb == DISCARD)
        return edit_run(action->verb == CAST ? &cast_command : &discard_command, ws, &request,
                        &out);
    return edit_run(action->verb == UNDO ? &undo_command : &redo_command, ws, &request, &out);
}

static bool perform(struct workspace *ws, const struct action *action, const struct buf *bytes)
{
    if (is_command(action))
        return run_command(ws, action);
    if (action->verb == SYNC)
        return files_sync(ws, find_node(ws, action->path));
    if (changes_bytes(action))
        return change_bytes(ws, action, bytes);
    workspace_enter_gate(ws);
    bool ok = change_names(ws, action);
    workspace_leave_gate(ws);
    return ok;
}

bool act_with_fault(struct workspace *ws, const struct action *action, struct injection injection,
                    size_t nth, bool *struck)
{
    AUTO_BUF struct buf bytes = bytes_to_write(action);
    /* With a pause that has not run out, the machine's speed cannot end a step. */
    ws->step.last_activity = clock_steady() + 3600 * SECOND;
    seam_arm(injection, nth);
    bool ok = perform(ws, action, &bytes);
    *struck = seam_disarm();
    if (action->ends_step) {
        workspace_enter_gate(ws);
        steps_end(ws);
        workspace_leave_gate(ws);
    }
    return ok;
}

bool act_on_workspace(struct workspace *ws, const struct action *action)
{
    bool struck;
    return act_with_fault(ws, action, (struct injection){0}, 0, &struck);
}

/* Growing fills with zeros. `from` is where the action's own changes start, and `to` their end. */
static void reshape(struct item *item, size_t size, size_t from, size_t to)
{
    from = min_u64(from, item->bytes.length);
    REQUIRE(to <= 64 * STAGED_BLOCK);
    for (size_t block = from / STAGED_BLOCK; block * STAGED_BLOCK < to; block++)
        item->unsynced |= (uint64_t)1 << block;
    buf_fill(&item->bytes, '\0', size - min_u64(size, item->bytes.length));
    buf_truncate(&item->bytes, size);
    SUCCEEDS(buf_ok(&item->bytes));
}

static void write_item(struct item *item, const struct action *action)
{
    AUTO_BUF struct buf bytes = bytes_to_write(action);
    size_t end = action->offset + bytes.length;
    REQUIRE(bytes.data);
    reshape(item, max_u64(end, item->bytes.length), action->offset, end);
    memcpy(item->bytes.data + action->offset, bytes.data, bytes.length);
}

/* A BF16 is the upper half of an F32. */
static void cast_item(struct snapshot *snapshot, const char *name)
{
    char data_path[PATH_MAX], spec_path[PATH_MAX];
    SUCCEEDS(path_format(data_path, "%s.bin", name) && path_format(spec_path, "%s.json", name));
    struct item *data = snapshot_find(snapshot, data_path),
                *spec = snapshot_find(snapshot, spec_path);
    REQUIRE(data && spec);
    AUTO_BUF struct buf narrow = data->bytes;
    data->bytes = (struct buf){0};
    for (size_t at = 0; at < narrow.length; at += 2) {
        buf_fill(&data->bytes, '\0', 2);
        buf_add(&data->bytes, narrow.data + at, 2);
    }
    buf_truncate(&spec->bytes, 0);
    buf_printf(&spec->bytes, "{\"dtype\": \"F32\", \"shape\": [%zu]}\n", narrow.length / 2);
    data->unsynced = spec->unsynced = 0;
}

void act_on_snapshot(struct snapshot *snapshot, const struct action *action)
{
    REQUIRE(action->verb <= CAST);
    if (action->verb == CAST) {
        cast_item(snapshot, action->path);
        return;
    }
    if (action->verb == RENAME)
        snapshot_remove(snapshot, action->text);
    struct item *item = action->verb == CREATE ? snapshot_add(snapshot, "%s", action->path)
                                               : snapshot_find(snapshot, action->path);
    if (!item) {
        REQUIRE(action->verb == SYNC);
        return;
    }
    static size_t last_identity;
    if (!item->identity)
        item->identity = ++last_identity;
    if (action->verb == WRITE)
        write_item(item, action);
    else if (action->verb == TRUNCATE)
        reshape(item, action->size, action->size, 64 * STAGED_BLOCK);
    else if (action->verb == RENAME)
        snprintf(item->path, sizeof item->path, "%s", action->text);
    else if (action->verb == REMOVE)
        snapshot_remove(snapshot, action->path);
    else if (action->verb == SYNC)
        item->unsynced = 0;
}
