#include "stage/staged_state.h"

#include "base/clock.h"

/* Scattered writes are recorded at least this often, which bounds memory and line length. */
enum { NEW_RUNS_MAX = 4096 };

static size_t begin_state(struct buf *out, const struct staged_file *staged)
{
    size_t begin = record_begin(out, "state");
    record_number(out, staged->id);
    record_number(out, (staged->open ? STATE_OPEN : 0) | (staged->suspect ? STATE_SUSPECT : 0) |
                           (staged->synced ? STATE_SYNCED : 0) |
                           (staged->path ? STATE_HAS_DATA_FILE : 0) |
                           (staged->borrowed ? STATE_BORROWED : 0));
    record_number(out, staged->size);
    record_number(out, staged->limit);
    record_number(out, (uint64_t)staged->mtime);
    return begin;
}

static void note_word_of_sync(struct staged_file *staged)
{
    if (staged->synced && staged->path)
        staged->journal.synced = staged->journal.ever_synced = true;
}

void staged_describe(struct buf *out, struct staged_file *staged)
{
    size_t begin = begin_state(out, staged);
    uint64_t count = div_round_up(staged->limit, STAGED_BLOCK);
    for (uint64_t first = 0, end; first < count; first = end) {
        end = blocks_run_end(&staged->blocks, first, count);
        if (!blocks_has(&staged->blocks, first))
            continue;
        record_number(out, first);
        record_number(out, end);
    }
    record_end(out, begin);
    note_word_of_sync(staged);
    /* This record may or may not be written, so the next write must say again that it is open. */
    staged->journal.open &= staged->open;
    /* A staged file that is not placed yet becomes so only if this record is written. */
    if (!staged->placed) {
        staged->journal.new_runs.count = 0;
        staged->journal.due = false;
        staged->journal.open = staged->open;
    }
}

bool staged_record(struct staged_file *staged)
{
    /* A flag that a full disk kept out of the journal is placed, but has no record to add to. */
    if (!staged->placed || !staged->journal.stamp) {
        staged->journal.new_runs.count = 0;
        return true;
    }
    if (!staged->journal.due && staged->journal.open == staged->open)
        return true;
    AUTO_BUF struct buf record = {0};
    begin_state(&record, staged);
    VEC_EACH (run, &staged->journal.new_runs) {
        record_number(&record, run->first);
        record_number(&record, run->end);
    }
    record_end(&record, 0);
    if (!stage_append(staged->store->stage, &record))
        return false;
    staged->journal.new_runs.count = 0;
    staged->journal.due = false;
    staged->journal.open = staged->open;
    note_word_of_sync(staged);
    return true;
}

bool staged_set_open(struct staged_file *staged, bool open)
{
    staged->open = open;
    return staged_record(staged);
}

static bool must_tell_of_change(const struct staged_file *staged)
{
    return staged->synced || !staged->journal.open || !staged->path ||
           staged->journal.new_runs.count >= NEW_RUNS_MAX;
}

bool staged_change_needs_stage(const struct staged_file *staged)
{
    return must_tell_of_change(staged) || !staged->open || staged->journal.synced;
}

bool staged_begin_change(struct staged_file *staged)
{
    bool must_tell = must_tell_of_change(staged);
    if (!staged_create_file(staged))
        return false;
    staged->open = true;
    staged->synced = false;
    staged->mtime = clock_now();
    staged->journal.due = true;
    if (must_tell && !staged_record(staged)) {
        /* The next attempt has to tell the journal again. */
        staged->journal.open = false;
        return false;
    }
    staged->journal.due = true;
    if (staged->journal.synced && staged->placed && !stage_sync(staged->store->stage))
        return false;
    staged->journal.synced = false;
    return true;
}

void staged_distrust(struct staged_file *staged)
{
    staged->suspect = true;
    staged->rewritten_to = 0;
    staged->journal.due = true;
}

bool staged_trust(struct staged_file *staged)
{
    staged->journal.due |= staged->suspect;
    staged->suspect = false;
    return staged_record(staged);
}

static bool sync_or_distrust(struct staged_file *staged, struct file file)
{
    if (file.fd < 0 || file_sync(file))
        return true;
    /* The kernel may have dropped the pages, and a second sync would not say so. */
    struct error cause = *last_error();
    staged_distrust(staged);
    (void)!staged_record(staged);
    *last_error() = cause;
    return false;
}

static bool sync_data_file(struct staged_file *staged)
{
    struct file file;
    staged_hold(staged);
    bool ok = staged_open(staged, &file) && sync_or_distrust(staged, file);
    staged_release(staged);
    return ok;
}

bool staged_sync(struct staged_file *staged)
{
    if (staged->synced || staged->dropped || staged->lost)
        return staged_record(staged);
    if (!sync_data_file(staged))
        return false;
    if (staged->path && !stage_sync_names(staged->store->stage))
        return false;
    staged->synced = true;
    staged->journal.due = true;
    return staged_record(staged);
}

struct staged_state staged_state_read(struct record *record)
{
    struct staged_state state;
    state.flags = record_next_number(record);
    state.size = record_next_number(record);
    state.limit = record_next_number(record);
    state.mtime = (int64_t)record_next_number(record);
    if (state.size > INT64_MAX || state.limit > state.size) {
        record->malformed = true;
        return (struct staged_state){0};
    }
    return state;
}

bool staged_replay(struct staged_file *staged, struct staged_state state, struct record *runs,
                   bool same_boot)
{
    /* Each record lists only the newest blocks, so none may be missing while it is written. */
    bool was_written = staged->suspect || state.mtime != staged->mtime;
    staged->lost |= staged->journal.gaps != staged->store->gaps && was_written && state.limit;
    staged->lost |= runs->malformed;
    staged->journal.gaps = staged->store->gaps;
    staged->size = state.size;
    staged->limit = min_u64(staged->limit, state.limit);
    staged->mtime = state.mtime;
    staged->synced = state.flags & STATE_SYNCED;
    staged->borrowed |= (state.flags & STATE_BORROWED) != 0;
    staged->suspect = state.flags & (STATE_OPEN | STATE_SUSPECT) ||
                      !(staged->synced || same_boot) || staged->lost;
    while (record_has_more(runs)) {
        uint64_t first = record_next_number(runs), end = record_next_number(runs);
        /* Blocks that a truncation has cut off since are of no account. */
        if (first < staged->blocks.count &&
            !blocks_add(&staged->blocks, first, min_u64(end, staged->blocks.count)))
            return false;
    }
    if (state.flags & STATE_HAS_DATA_FILE && !staged->path) {
        char path[PATH_MAX];
        const struct stage *stage = staged->store->stage;
        if (!(staged->borrowed ? stage_borrowed_path : stage_data_path)(stage, staged->id, path))
            return false;
        if (!(staged->path = mem_strdup(path)))
            return false;
    }
    note_word_of_sync(staged);
    return true;
}

/* Bytes in a block that is not the staged file's own tell of a write whose records are all lost. */
static bool has_only_known_blocks(struct staged_file *staged)
{
    static const char zeros[STAGED_BLOCK];
    char block[STAGED_BLOCK];
    struct file file;
    staged_hold(staged);
    bool ok = staged_open(staged, &file);
    for (uint64_t at = 0; ok && at < staged->limit; at += STAGED_BLOCK) {
        size_t size = bytes_within(staged->limit, at, STAGED_BLOCK);
        ok = blocks_has(&staged->blocks, at / STAGED_BLOCK) ||
             (file_read(file, block, size, at) && memcmp(block, zeros, size) == 0);
    }
    staged_release(staged);
    return ok;
}

bool staged_settle(struct staged_file *staged)
{
    struct stage *stage = staged->store->stage;
    struct stat status;
    staged->sealed = true;
    if (!staged->path || staged->borrowed)
        return true;
    bool exists = lstat(staged->path, &status) == 0;
    bool has_gaps = staged->store->gaps;
    if (exists && (uint64_t)status.st_size == staged->size &&
        (!has_gaps || has_only_known_blocks(staged)))
        return true;
    /* What no crash explains is left as it is, so that putting the file back mends it. */
    bool is_short = !exists || (uint64_t)status.st_size < staged->size;
    staged->lost |= !staged->suspect || has_gaps || (is_short && stage->read_only);
    staged->suspect = true;
    if (staged->lost || stage->read_only)
        return true;
    staged_distrust(staged);
    staged->synced = false;
    /* Resizing destroys the evidence, so the record that casts the doubt must be safe first. */
    if (!stage_sync(stage))
        return false;
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, staged->path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600))
        return false;
    stage->names_synced = false;
    return file_resize(file, staged->size);
}
