#include "open/cut_off.h"

#include "base/byte_order.h"
#include "base/clock.h"
#include "base/report.h"
#include "base/sys.h"
#include "format/commit_mark.h"
#include "journal/head.h"
#include "open/other_name.h"
#include "stage/lock.h"
#include "swap/lease.h"
#include "swap/overwrite.h"

/* The marks are written right after the note, give or take a slow sync or a coarse clock. */
#define MARKING_TIME (60 * SECOND)
#define CLOCK_TICK (2 * SECOND)

/* A file that is none of these has been changed by someone else. */
struct finding {
    bool marked, old, new;
    int64_t mtime;
};

/* A write that was cut short leaves some bytes of the mark, and the others as they were. */
static bool has_part_of_mark(uint64_t prefix, struct commit_mark mark)
{
    uint64_t whole = commit_mark_encode(mark), covered = commit_mark_covered(mark);
    for (uint64_t byte = 0xFF; byte; byte <<= 8)
        if ((prefix ^ whole) & byte && (prefix ^ covered) & byte)
            return false;
    return prefix != covered;
}

static bool read_start(const struct overwrite *overwrite, const struct overwritten *file,
                       struct finding *finding)
{
    unsigned char bytes[COMMIT_MARK_SIZE];
    struct stat status;
    if (!file_stat(file->file, &status))
        return false;
    if ((uint64_t)status.st_size != file->size)
        return true;
    if (!file_read(file->file, bytes, sizeof bytes, 0))
        return false;
    uint64_t prefix = load_little_endian(bytes, sizeof bytes);
    struct commit_mark mark = {overwrite->token, file->header_length};
    finding->marked = has_part_of_mark(prefix, mark);
    finding->old = finding->new = prefix == commit_mark_covered(mark);
    finding->mtime = time_from_spec(status.st_mtim);
    return true;
}

static bool compare_with_log(struct overwrite *overwrite, struct finding *findings)
{
    struct redo *redo = &overwrite->redo;
    AUTO_FREE char *data = mem_alloc(PATCH_LIMIT);
    if (!data)
        return false;
    for (uint64_t position = 0; position < redo->length;) {
        struct patch patch;
        if (!overwrite_next_patch(overwrite, &position, &patch))
            return false;
        struct finding *finding = &findings[patch.file];
        if (!finding->old && !finding->new)
            continue;
        struct file file = overwrite->files.items[patch.file].file;
        if (!file_read(file, data, (size_t)patch.size, patch.offset))
            return false;
        uint64_t digest = patch_digest(&patch, data);
        finding->old &= digest == patch.old_digest;
        finding->new &= digest == patch.new_digest;
    }
    return true;
}

static bool roll_forward(struct overwrite *overwrite, const struct finding *findings)
{
    if (!overwrite_verify(overwrite))
        return false;
    /* Whoever has opened a marked file has been refused, and a new one keeps its values. */
    VEC_EACH (file, &overwrite->files)
        if (findings[file - overwrite->files.items].old && !lease_take(file->file))
            return false;
    return overwrite_apply(overwrite) && overwrite_finish(overwrite);
}

/* Power loss can spare a file's new time without its mark, and the edits go by the old time. */
static bool roll_back(struct overwrite *overwrite, const struct finding *findings)
{
    VEC_EACH (file, &overwrite->files) {
        const struct finding *finding = &findings[file - overwrite->files.items];
        bool timed_by_mark = finding->mtime >= overwrite->began - CLOCK_TICK &&
                             finding->mtime <= overwrite->began + MARKING_TIME;
        if (!finding->old || !(timed_by_mark || finding->mtime == file->mtime))
            continue;
        if (sys_set_mtime(file->file.fd, time_to_spec(file->mtime)) != 0)
            return FAIL_ERRNO("cannot set the time of %s", file->file.path);
        if (!file_sync(file->file))
            return false;
    }
    return overwrite_abandon(overwrite);
}

static bool recover(struct overwrite *overwrite, const char *anchor)
{
    AUTO_FREE struct finding *findings = mem_zeroed(overwrite->files.count, sizeof *findings);
    if (!findings)
        return false;
    bool any_marked = false;
    VEC_EACH (file, &overwrite->files) {
        struct finding *finding = &findings[file - overwrite->files.items];
        if (!overwrite_open(overwrite, file, anchor) || !read_start(overwrite, file, finding))
            return false;
        any_marked |= finding->marked;
    }
    /* Without a log, the commit had either not begun or let the next journal take over. */
    if (!redo_open(&overwrite->redo, overwrite->stage, overwrite->redo.length))
        return last_error()->code == ENOENT && !any_marked && overwrite_abandon(overwrite);
    if (!compare_with_log(overwrite, findings))
        return false;

    bool all_new = true;
    VEC_EACH (file, &overwrite->files) {
        const struct finding *finding = &findings[file - overwrite->files.items];
        /* The log stays, since the file that it is for may only have been moved. */
        if (!finding->marked && !finding->old && !finding->new)
            return FAIL(ESTALE, "%s has been changed or replaced since", file->file.path);
        all_new &= finding->new;
    }
    if (!any_marked && !all_new)
        return roll_back(overwrite, findings);
    VEC_EACH (file, &overwrite->files)
        notice("finishing a commit in place of %s that was cut off", file->file.path);
    if (any_marked)
        return roll_forward(overwrite, findings);
    return overwrite_unmark(overwrite) && overwrite_finish(overwrite);
}

bool cut_off_recover(struct stage *stage, const char *anchor)
{
    CLEANUP(overwrite_free) struct overwrite overwrite = OVERWRITE_IN(stage);
    bool found;
    if (!overwrite_read_note(&overwrite, &found))
        return false;
    if (!found)
        return redo_remove(stage);
    if (recover(&overwrite, anchor))
        return true;
    error_prefix("cannot finish the commit in place of %s that was cut off", anchor);
    return FAIL_HINT("once that is mended, the next stfs command finishes it; failing that, move "
                     "%s away, and restore the model or use -o repair",
                     stage->folder);
}

static bool has_note(struct stage *stage)
{
    CLEANUP(overwrite_free) struct overwrite overwrite = OVERWRITE_IN(stage);
    bool found;
    return overwrite_read_note(&overwrite, &found) && found;
}

static bool recover_unopened(struct stage *stage, const char *model, bool of_folder)
{
    CLEANUP(locks_release) struct locks locks = {0};
    struct journal_head head;
    bool exists;
    if (!stage_probe(stage, &exists) || !locks_take(&locks, model))
        return false;
    if (!stage_attach(stage) || !head_read(stage, &head))
        return false;
    /* The stage of a folder may be that of another model in it. */
    if (of_folder && head.present && !str_eq(head.model, path_name(model)))
        return true;
    /* The log names its files from the folder of the name by which the model was open. */
    struct other_name other = {0};
    if (!of_folder && !other_name_find(&other, stage, model))
        return false;
    if (!cut_off_recover(stage, other.leads_here ? other.path : model))
        return false;
    return stage_is_attached(stage) || stage_destroy(stage);
}

static void recover_from(const char *model, const char *target, const char *parent, bool of_folder)
{
    struct stage stage;
    if (!stage_locate(&stage, target, parent) || !has_note(&stage))
        return;
    locks_wait_for_commit(model);
    if (has_note(&stage) && !recover_unopened(&stage, model, of_folder))
        notice_last_error();
    stage_close(&stage);
}

void cut_off_recover_model(const char *model, const char *stage_parent)
{
    char real[PATH_MAX], folder[PATH_MAX];
    if (!path_real(real, model))
        return;
    path_folder(folder, model);
    recover_from(model, real, NULL, false);
    /* A model folder that began as an output has its stage beside it. */
    recover_from(model, folder, NULL, true);
    if (stage_parent)
        recover_from(model, real, stage_parent, false);
}
