#include "merge/target_files.h"

#include "draft/companion_edits.h"
#include "edit/copies.h"
#include "plan/files.h"

bool target_saves_files(struct merging *merging, bool *saves)
{
    struct companion top;
    if (!companion_find(&merging->companions, "", &top))
        return false;
    *saves = top.fate == FATE_CARRIED && !setup_saves_one_file(workspace_setup(merging->ws));
    return true;
}

bool target_read(struct merging *merging, const char *path, struct buf *text)
{
    return plan_read_file(&merging->plan, &merging->companions, path, text);
}

static struct expr *store(struct merging *merging, const struct buf *text)
{
    CLEANUP(copies_free) struct copies copies = {{merging->ws}};
    uint64_t offset;
    if (!copies_add(&copies, text->data, text->length, &offset) || !copies_finish(&copies))
        return NULL;
    return expr_ref(copies.intake.bytes);
}

bool target_write(struct merging *merging, const char *path, const struct buf *text)
{
    struct change *change = merging->change;
    struct shown shown;
    if (merging->dry_run)
        return true;
    if (!companion_look(&shown, workspace_draft(merging->ws), &merging->companions, path))
        return false;
    if (shown_is_folder(&shown))
        return FAIL(EISDIR, "%s is a folder", path);
    if (!companion_cover(change, &merging->companions, path, &shown))
        return false;
    if (!text->data) {
        if (shown.node)
            change_remove(change, companion_node_path(change, path));
        return change_ok(change);
    }
    AUTO_EXPR struct expr *bytes = store(merging, text);
    if (!bytes)
        return false;
    expr_seal(bytes);
    companion_put(change, path, bytes, shown.node ? shown.node->face.mode : FILE_MODE);
    return change_ok(change);
}
