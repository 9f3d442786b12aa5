#include "support/actions.h"

#include <stdio.h>

#include "support/harness.h"
#include "workspace/directory.h"
#include "workspace/files.h"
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
    REQUIRE(bytes_are_suspect(node->face.bytes) == flagged);
}

static struct buf bytes_to_write(const struct action *action)
{
    struct buf bytes = {0};
    if (action->text)
        buf_str(&bytes, action->text);
    else
        buf_random(&bytes, action->size, action->offset << 32 | action->size);
    return bytes;
}

static bool write_and_close(struct workspace *ws, struct writer *writer,
                            const struct action *action, const struct buf *bytes)
{
    bool seems_last;
    bool ok = action->verb == WRITE
                  ? writer_write(ws, writer, bytes->data, bytes->length, action->offset)
                  : writer_truncate(ws, writer, action->size);
    ok = files_flush(ws, writer, &seems_last) && ok;
    files_close_writer(ws, writer);
    return ok;
}

static bool change_bytes(struct workspace *ws, struct node *node, const struct action *action)
{
    struct writer writer;
    AUTO_BUF struct buf bytes = action->verb == WRITE ? bytes_to_write(action) : (struct buf){0};
    return files_open_writer(ws, node, &writer) && write_and_close(ws, &writer, action, &bytes);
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

bool act_on_workspace(struct workspace *ws, const struct action *action)
{
    /* Otherwise the clock would decide which actions share a step. */
    steps_begin_pause(ws);
    if (action->verb == SYNC)
        return files_sync(ws, find_node(ws, action->path));
    if (action->verb == WRITE || action->verb == TRUNCATE)
        return change_bytes(ws, find_node(ws, action->path), action);
    workspace_enter_gate(ws);
    bool ok = change_names(ws, action);
    workspace_leave_gate(ws);
    return ok;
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

void act_on_snapshot(struct snapshot *snapshot, const struct action *action)
{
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
