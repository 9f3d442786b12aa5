#include "support/snapshot.h"

#include <stdarg.h>
#include <stdio.h>

#include "support/harness.h"
#include "workspace/internal.h"

struct item *snapshot_find(const struct snapshot *snapshot, const char *path)
{
    VEC_EACH (item, &snapshot->items)
        if (str_eq(item->path, path))
            return item;
    return NULL;
}

struct item *snapshot_add(struct snapshot *snapshot, const char *format, ...)
{
    struct item item = {0};
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(item.path, sizeof item.path, format, args);
    va_end(args);
    REQUIRE(length < sizeof item.path && !snapshot_find(snapshot, item.path));
    SUCCEEDS(VEC_PUSH(&snapshot->items, item));
    return &snapshot->items.items[snapshot->items.count - 1];
}

void snapshot_remove(struct snapshot *snapshot, const char *path)
{
    struct item *item = snapshot_find(snapshot, path);
    if (!item)
        return;
    buf_free(&item->bytes);
    *item = snapshot->items.items[--snapshot->items.count];
}

struct snapshot snapshot_copy(const struct snapshot *snapshot)
{
    struct snapshot copy = {0};
    VEC_EACH (item, &snapshot->items) {
        struct item twin = *item;
        twin.bytes = (struct buf){0};
        buf_add(&twin.bytes, item->bytes.data, item->bytes.length);
        SUCCEEDS(buf_ok(&twin.bytes) && VEC_PUSH(&copy.items, twin));
    }
    return copy;
}

void snapshot_free(struct snapshot *snapshot)
{
    VEC_EACH (item, &snapshot->items)
        buf_free(&item->bytes);
    free(snapshot->items.items);
    *snapshot = (struct snapshot){0};
}

bool is_scratch(const struct item *item)
{
    return !ends_with(item->path, ".bin") && !ends_with(item->path, ".json");
}

static bool holds_model_of(const struct snapshot *holder, const struct snapshot *other)
{
    VEC_EACH (item, &other->items) {
        const struct item *twin = snapshot_find(holder, item->path);
        if (!is_scratch(item) && !(twin && same_bytes(&item->bytes, &twin->bytes)))
            return false;
    }
    return true;
}

bool same_model(const struct snapshot *a, const struct snapshot *b)
{
    return holds_model_of(a, b) && holds_model_of(b, a);
}

static void add_folder(struct snapshot *snapshot, const char *folder)
{
    CLEANUP(listing_free) struct listing listing = {0};
    SUCCEEDS(io_list(*folder ? folder : ".", &listing));
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct stat status;
        REQUIRE(path_format(path, "%s%s", folder, *name) && lstat(path, &status) == 0);
        const char *mark = S_ISDIR(status.st_mode) ? "/" : S_ISLNK(status.st_mode) ? "@" : "";
        struct item *item = snapshot_add(snapshot, "%s%s", path, mark);
        SUCCEEDS(*mark || read_file(path, &item->bytes));
        if (S_ISDIR(status.st_mode) && path_copy(path, item->path))
            add_folder(snapshot, path);
    }
}

struct snapshot snapshot_of_folder(void)
{
    struct snapshot snapshot = {0};
    add_folder(&snapshot, "");
    return snapshot;
}

struct buf read_face(struct workspace *ws, const struct face *face)
{
    struct buf text = {0};
    AUTO_EXPR struct expr *bytes = face_expr(face, ws->draft.source);
    SUCCEEDS(bytes);
    AUTO_HELD struct expr *held = expr_hold(bytes);
    buf_fill(&text, '\0', expr_size(held));
    SUCCEEDS(buf_ok(&text) && expr_read(held, text.data, text.length, 0));
    return text;
}

struct snapshot snapshot_of_workspace(struct workspace *ws)
{
    struct snapshot snapshot = {0};
    workspace_enter_gate(ws);
    TREE_EACH (node, &ws->draft.tree) {
        REQUIRE(node_is(node, FACE_FILE));
        struct item *item = snapshot_add(&snapshot, "%s", node->name);
        if (!expr_find_lost(node->face.bytes))
            item->bytes = read_face(ws, &node->face);
        item->flagged = expr_is_suspect(node->face.bytes);
    }
    workspace_leave_gate(ws);
    return snapshot;
}
