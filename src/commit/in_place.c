#include "commit/in_place.h"

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "commit/patches.h"
#include "format/commit_mark.h"
#include "format/locate/folder.h"
#include "format/tamper.h"
#include "swap/lease.h"
#include "swap/overwrite.h"
#include "workspace/readers.h"

#define LONG_COMMIT SECOND

/* Fails, with the reason why the commit must be an ordinary one. */
#define DECLINE(...) FAIL(ENOTSUP, __VA_ARGS__)

struct attempt {
    struct workspace *ws;
    const struct layout *layout;
    struct overwrite overwrite;
    VEC(const struct shard *) shards; /* one for each file of the overwrite */
    uint64_t estimate;
};

static bool changes_an_index(const struct layout *layout)
{
    VEC_EACH (index, &layout->indexes)
        if (index->changed)
            return true;
    return false;
}

static bool check_shape(const struct laid_file *file)
{
    const struct shard *shard = file->shard;
    if (shard->needs_new_header)
        return DECLINE("%s is being repaired", file->name);
    if (file->size - file->data_start != (uint64_t)shard->status.st_size - shard->data_start)
        return DECLINE("the tensors of %s change in size", file->name);
    for (const struct placed *at = file->tensors; at < file->tensors + file->count; at++) {
        const struct tensor *was = at->tensor->was;
        if (!was || was != at->anchor)
            return DECLINE("tensors are added to %s", file->name);
        if (was->offset != shard->data_start + at->offset)
            return DECLINE("tensors move within %s", file->name);
    }
    if (file->data_start != shard->data_start)
        return DECLINE("the header of %s has no room for the change", file->name);
    return true;
}

static bool check_storage(const struct shard *shard)
{
    struct stat status;
    struct rlimit limit;
    if (!file_stat(shard->file, &status))
        return false;
    if (status.st_nlink > 1)
        return DECLINE("%s has other hard links", shard->name);
    if (is_in_hub_cache(shard->file.path))
        return DECLINE("%s is in the Hugging Face cache", shard->name);
    if (!lease_is_conclusive(shard->file))
        return DECLINE("the storage of %s cannot tell whether it is in use", shard->name);
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < (rlim_t)status.st_size)
        return DECLINE("%s is larger than `ulimit -f` allows", shard->name);
    return true;
}

static bool check_layout(const struct layout *layout)
{
    if (layout->plan->files.count)
        return DECLINE("%s changes too", layout->plan->files.items[0].path);
    VEC_EACH (file, &layout->files) {
        if (!file->shard || !layout_keeps(file))
            return DECLINE("%s is added or removed", file->name);
        if (file->changed && !(check_shape(file) && check_storage(file->shard)))
            return false;
    }
    return !changes_an_index(layout) || DECLINE("the index changes too");
}

/* Power loss would take the log away, and leave the marks. */
static bool check_stage_lasts(const struct stage *stage, const struct shard *shard)
{
    struct statfs of_stage, of_shard;
    if (fstatfs(stage->journal.fd, &of_stage) != 0 || fstatfs(shard->file.fd, &of_shard) != 0)
        return FAIL_ERRNO("cannot examine %s", stage->folder);
    bool in_memory = of_stage.f_type == TMPFS_MAGIC || (uint32_t)of_stage.f_type == RAMFS_MAGIC;
    if (in_memory && of_shard.f_type != TMPFS_MAGIC)
        return DECLINE("the stage is in memory, where power loss would take it");
    return true;
}

/* Lets the shard's descriptor stand for another open file, also for threads that are reading it. */
static bool redirect(const struct shard *shard, struct file to)
{
    return dup3(to.fd, shard->file.fd, O_CLOEXEC) >= 0 ||
           FAIL_ERRNO("cannot reopen %s", shard->file.path);
}

/* The source's own descriptor would stand in the way of a lease, so the two become one. */
static bool open_shard(struct attempt *attempt, const struct shard *shard)
{
    struct overwrite *overwrite = &attempt->overwrite;
    struct overwritten added = {shard->name, (uint64_t)shard->status.st_size,
                                commit_mark_length_of(shard),
                                time_from_spec(shard->status.st_mtim)};
    if (!VEC_PUSH(&attempt->shards, shard) || !overwrite_add(overwrite, added))
        return false;
    struct overwritten *file = &overwrite->files.items[overwrite->files.count - 1];
    struct stat status;
    if (!overwrite_open(overwrite, file, attempt->layout->plan->source->path) ||
        !file_stat(file->file, &status))
        return false;
    if (status.st_dev != shard->status.st_dev || status.st_ino != shard->status.st_ino)
        return DECLINE("%s is no longer the file that was opened", shard->name);
    return redirect(shard, file->file);
}

static void release(struct attempt *attempt)
{
    VEC_EACH (file, &attempt->overwrite.files)
        if (file->file.fd >= 0)
            lease_end(file->file);
    readers_admit(attempt->ws);
}

/* Makes sure that nobody reads the files, through the mount or past it, and that nobody starts. */
static bool claim(struct attempt *attempt)
{
    if (!readers_bar(attempt->ws))
        return false;
    VEC_EACH (file, &attempt->overwrite.files)
        if (!lease_take(file->file))
            return false;
    VEC_EACH (shard, &attempt->shards)
        if (!check_storage(*shard))
            return false;
    return true;
}

static bool check_possible(struct attempt *attempt, bool backup)
{
    const struct layout *layout = attempt->layout;
    if (backup)
        return DECLINE("-o backup keeps the old files");
    if (!check_layout(layout))
        return false;
    VEC_EACH (file, &layout->files) {
        uint64_t bytes;
        if (!file->changed)
            continue;
        if (!check_stage_lasts(workspace_stage(attempt->ws), file->shard))
            return false;
        if (!patches_estimate(layout, file, &bytes) || !open_shard(attempt, file->shard))
            return false;
        attempt->estimate += bytes;
    }
    /* This is a trial: a lease lapses if an opener waits for long, and the log may take long. */
    bool claimed = claim(attempt);
    release(attempt);
    return claimed;
}

/* A file whose edits changed no byte after all is left out, and so is never written. */
static void drop_file(struct attempt *attempt, size_t position)
{
    struct overwritten *files = attempt->overwrite.files.items;
    const struct shard **shards = attempt->shards.items;
    size_t behind = --attempt->overwrite.files.count - position;
    file_close(&files[position].file);
    memmove(files + position, files + position + 1, behind * sizeof *files);
    memmove(shards + position, shards + position + 1, behind * sizeof(struct shard *));
    attempt->shards.count--;
}

static bool write_log(struct attempt *attempt)
{
    struct redo *redo = &attempt->overwrite.redo;
    size_t position = 0;
    if (!redo_create(redo, workspace_stage(attempt->ws)))
        return false;
    VEC_EACH (file, &attempt->layout->files) {
        uint64_t length = redo->length;
        if (!file->changed)
            continue;
        if (!patches_log(attempt->layout, file, position, redo))
            return false;
        if (redo->length > length)
            position++;
        else
            drop_file(attempt, position);
    }
    return true;
}

static bool prepare(struct attempt *attempt, struct buf *next)
{
    progress_begin("comparing", attempt->estimate);
    bool logged = write_log(attempt);
    progress_end();
    if (!logged || !stage_prepare_next(workspace_stage(attempt->ws), next))
        return false;
    return overwrite_prepare(&attempt->overwrite) && work_check_wanted();
}

/* Every read checks its file afterwards, so whatever still holds the old source gets an error. */
static bool retire_source(const struct attempt *attempt, struct file nothing)
{
    VEC_EACH (shard, &attempt->shards)
        if (!redirect(*shard, nothing))
            return false;
    return true;
}

static enum in_place_outcome decline(void)
{
    notice("not committing in place, since %s", last_error()->message);
    return IN_PLACE_DECLINED;
}

/* The note must not outlive the attempt, since edits that follow would count as spent. */
static bool abandon(struct attempt *attempt)
{
    struct error cause = *last_error();
    release(attempt);
    if (!overwrite_abandon(&attempt->overwrite)) {
        notice_last_error();
        workspace_freeze(attempt->ws);
    }
    *last_error() = cause;
    return !workspace_standing(attempt->ws)->frozen;
}

static enum in_place_outcome fail(struct attempt *attempt)
{
    abandon(attempt);
    return IN_PLACE_FAILED;
}

static enum in_place_outcome run(struct attempt *attempt, struct buf *next, bool backup)
{
    AUTO_CLOSE struct file nothing = NO_FILE;
    if (!check_possible(attempt, backup))
        return decline();
    if (!file_open(&nothing, "/", O_PATH, 0) || !prepare(attempt, next))
        return fail(attempt);
    if (!claim(attempt))
        return abandon(attempt) ? decline() : IN_PLACE_FAILED;
    if (!source_check_in_place(attempt->layout->plan->source))
        return fail(attempt);

    progress_begin("writing in place", attempt->estimate);
    bool written = retire_source(attempt, nothing) && overwrite_apply(&attempt->overwrite);
    progress_end();
    written = written && overwrite_finish(&attempt->overwrite);
    return written ? IN_PLACE_DONE : IN_PLACE_CUT_OFF;
}

enum in_place_outcome in_place_commit(struct workspace *ws, const struct layout *layout,
                                      struct buf *next, bool backup)
{
    struct attempt attempt = {ws, layout, OVERWRITE_IN(workspace_stage(ws))};
    enum in_place_outcome outcome = run(&attempt, next, backup);
    overwrite_free(&attempt.overwrite);
    free(attempt.shards.items);
    return outcome;
}

bool in_place_has_work(const struct layout *layout)
{
    VEC_EACH (file, &layout->files)
        if (layout_replaces(file))
            return true;
    return changes_an_index(layout);
}

void in_place_suggest(const struct layout *layout, int64_t duration)
{
    uint64_t changed = 0, written = 0;
    if (duration < LONG_COMMIT || !check_layout(layout))
        return;
    VEC_EACH (file, &layout->files) {
        uint64_t bytes;
        if (!file->changed)
            continue;
        if (!patches_estimate(layout, file, &bytes))
            return;
        changed += bytes;
        written += file->size;
    }
    if (changed < written / 4)
        notice("with -o inplace, a commit like this one writes only the bytes that changed");
}
