#include "support/steps.h"

#include <stdio.h>

#include "model/edits.h"
#include "model/files.h"
#include "model/open.h"
#include "support/harness.h"

struct workspace *open_workspace(const char *source, struct model_options options)
{
    return workspace_open(&(struct opening){source, options, OPEN_TO_MOUNT});
}

struct node *find_node(struct workspace *ws, const char *path)
{
    struct node *node = tree_find(&ws->tree, ws->tree.root, path);
    if (!node)
        fail_at(__FILE__, __LINE__, "no such file", path);
    return node;
}

static struct buf bytes_to_write(const struct step *step)
{
    struct buf bytes = {0};
    if (step->text)
        buf_str(&bytes, step->text);
    else
        buf_random(&bytes, step->size, step->offset << 32 | step->size);
    return bytes;
}

static bool change_bytes(struct workspace *ws, struct node *node, const struct step *step)
{
    if (!files_open(ws, node, true))
        return false;
    AUTO_BUF struct buf bytes = step->action == WRITE ? bytes_to_write(step) : (struct buf){0};
    bool ok = step->action == WRITE ? files_write(ws, node, bytes.data, bytes.length, step->offset)
                                    : files_truncate(ws, node, step->size);
    ok = files_flush(ws, node, false) && ok;
    files_close(ws, node, true);
    return ok;
}

static bool change_names(struct workspace *ws, const struct step *step)
{
    if (step->action == CREATE)
        return edit_create(ws, ws->tree.root, step->path, 0644);
    if (step->action == RENAME)
        return edit_rename(ws, find_node(ws, step->path), ws->tree.root, step->text);
    return edit_remove(ws, find_node(ws, step->path));
}

bool step_workspace(struct workspace *ws, const struct step *step)
{
    if (step->action == SYNC)
        return files_sync(ws, find_node(ws, step->path));
    if (step->action == WRITE || step->action == TRUNCATE)
        return change_bytes(ws, find_node(ws, step->path), step);
    workspace_begin_edit(ws);
    bool ok = change_names(ws, step);
    workspace_end_edit(ws);
    return ok;
}

/* Growing fills with zeros. `from` is where the step's own changes start, and `to` their end. */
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

static void write_item(struct item *item, const struct step *step)
{
    AUTO_BUF struct buf bytes = bytes_to_write(step);
    size_t end = step->offset + bytes.length;
    REQUIRE(bytes.data);
    reshape(item, max_u64(end, item->bytes.length), step->offset, end);
    memcpy(item->bytes.data + step->offset, bytes.data, bytes.length);
}

void step_snapshot(struct snapshot *snapshot, const struct step *step)
{
    if (step->action == RENAME)
        snapshot_remove(snapshot, step->text);
    struct item *item = step->action == CREATE ? snapshot_add(snapshot, "%s", step->path)
                                               : snapshot_find(snapshot, step->path);
    if (!item) {
        REQUIRE(step->action == SYNC);
        return;
    }
    static size_t last_identity;
    if (!item->identity)
        item->identity = ++last_identity;
    if (step->action == WRITE)
        write_item(item, step);
    else if (step->action == TRUNCATE)
        reshape(item, step->size, step->size, 64 * STAGED_BLOCK);
    else if (step->action == RENAME)
        snprintf(item->path, sizeof item->path, "%s", step->text);
    else if (step->action == REMOVE)
        snapshot_remove(snapshot, step->path);
    else if (step->action == SYNC)
        item->unsynced = 0;
}
