#include "stage/staged_state.h"

#include "base/clock.h"

/* Scattered writes are recorded at least this often, which bounds memory and line length. */
enum { NEW_RUNS_MAX = 4096 };

static size_t begin_state(struct buf *out, const struct layer *layer)
{
    size_t begin = record_begin(out, "state");
    record_number(out, layer->id);
    record_number(out, (layer->open ? STATE_OPEN : 0) | (layer->suspect ? STATE_SUSPECT : 0) |
                           (layer->synced ? STATE_SYNCED : 0) |
                           (layer->path ? STATE_HAS_DATA_FILE : 0) |
                           (layer->borrowed ? STATE_BORROWED : 0));
    record_number(out, layer->size);
    record_number(out, layer->limit);
    record_number(out, (uint64_t)layer->mtime);
    return begin;
}

static void note_word_of_sync(struct layer *layer)
{
    if (layer->synced && layer->path)
        layer->journal.synced = layer->journal.ever_synced = true;
}

void layer_describe(struct buf *out, struct layer *layer)
{
    size_t begin = begin_state(out, layer);
    uint64_t count = div_round_up(layer->limit, STAGED_BLOCK);
    for (uint64_t first = 0, end; first < count; first = end) {
        end = blocks_run_end(&layer->staged, first, count);
        if (!blocks_has(&layer->staged, first))
            continue;
        record_number(out, first);
        record_number(out, end);
    }
    record_end(out, begin);
    note_word_of_sync(layer);
    /* This record may or may not be written, so the next write must say again that it is open. */
    layer->journal.open &= layer->open;
    /* A layer that is not placed yet becomes so only if this record is written. */
    if (!layer->placed) {
        layer->journal.new_runs.count = 0;
        layer->journal.due = false;
        layer->journal.open = layer->open;
    }
}

bool layer_record(struct layer *layer)
{
    /* A flag that a full disk kept out of the journal is placed, but has no record to add to. */
    if (!layer->placed || !layer->journal.stamp) {
        layer->journal.new_runs.count = 0;
        return true;
    }
    if (!layer->journal.due && layer->journal.open == layer->open)
        return true;
    AUTO_BUF struct buf record = {0};
    begin_state(&record, layer);
    VEC_EACH (run, &layer->journal.new_runs) {
        record_number(&record, run->first);
        record_number(&record, run->end);
    }
    record_end(&record, 0);
    if (!stage_append(layer->store->stage, &record))
        return false;
    layer->journal.new_runs.count = 0;
    layer->journal.due = false;
    layer->journal.open = layer->open;
    note_word_of_sync(layer);
    return true;
}

bool layer_set_open(struct layer *layer, bool open)
{
    layer->open = open;
    return layer_record(layer);
}

bool layer_begin_change(struct layer *layer)
{
    bool must_tell = layer->synced || !layer->journal.open || !layer->path ||
                     layer->journal.new_runs.count >= NEW_RUNS_MAX;
    if (!layer_create_file(layer))
        return false;
    layer->open = true;
    layer->synced = false;
    layer->mtime = clock_now();
    layer->journal.due = true;
    if (must_tell && !layer_record(layer)) {
        /* The next attempt has to tell the journal again. */
        layer->journal.open = false;
        return false;
    }
    layer->journal.due = true;
    if (layer->journal.synced && layer->placed && !stage_sync(layer->store->stage))
        return false;
    layer->journal.synced = false;
    return true;
}

void layer_distrust(struct layer *layer)
{
    layer->suspect = true;
    layer->rewritten_to = 0;
    layer->journal.due = true;
}

bool layer_trust(struct layer *layer)
{
    layer->journal.due |= layer->suspect;
    layer->suspect = false;
    return layer_record(layer);
}

static bool sync_or_distrust(struct layer *layer, struct file file)
{
    if (file.fd < 0 || file_sync(file))
        return true;
    /* The kernel may have dropped the pages, and a second sync would not say so. */
    struct error cause = *last_error();
    layer_distrust(layer);
    (void)!layer_record(layer);
    *last_error() = cause;
    return false;
}

static bool sync_data_file(struct layer *layer)
{
    struct file file;
    layer_hold(layer);
    bool ok = layer_file(layer, &file) && sync_or_distrust(layer, file);
    layer_release(layer);
    return ok;
}

bool layer_sync(struct layer *layer)
{
    if (layer->synced || layer->dropped || layer->lost)
        return layer_record(layer);
    if (!sync_data_file(layer))
        return false;
    if (layer->path && !stage_sync_names(layer->store->stage))
        return false;
    layer->synced = true;
    layer->journal.due = true;
    return layer_record(layer);
}

struct layer_state layer_state_read(struct record *record)
{
    struct layer_state state;
    state.flags = record_next_number(record);
    state.size = record_next_number(record);
    state.limit = record_next_number(record);
    state.mtime = (int64_t)record_next_number(record);
    if (state.size > INT64_MAX || state.limit > state.size) {
        record->malformed = true;
        return (struct layer_state){0};
    }
    return state;
}

bool layer_replay(struct layer *layer, struct layer_state state, struct record *runs,
                  bool same_boot)
{
    /* Each record lists only the newest blocks, so none may be missing while it is written. */
    bool was_written = layer->suspect || state.mtime != layer->mtime;
    layer->lost |= layer->journal.gaps != layer->store->gaps && was_written && state.limit;
    layer->lost |= runs->malformed;
    layer->journal.gaps = layer->store->gaps;
    layer->size = state.size;
    layer->limit = min_u64(layer->limit, state.limit);
    layer->mtime = state.mtime;
    layer->synced = state.flags & STATE_SYNCED;
    layer->borrowed |= (state.flags & STATE_BORROWED) != 0;
    layer->suspect =
        state.flags & (STATE_OPEN | STATE_SUSPECT) || !(layer->synced || same_boot) || layer->lost;
    while (record_has_more(runs)) {
        uint64_t first = record_next_number(runs), end = record_next_number(runs);
        /* Blocks that a truncation has cut off since are of no account. */
        if (first < layer->staged.count &&
            !blocks_add(&layer->staged, first, min_u64(end, layer->staged.count)))
            return false;
    }
    if (state.flags & STATE_HAS_DATA_FILE && !layer->path) {
        char path[PATH_MAX];
        const struct stage *stage = layer->store->stage;
        if (!(layer->borrowed ? stage_borrowed_path : stage_data_path)(stage, layer->id, path))
            return false;
        if (!(layer->path = mem_strdup(path)))
            return false;
    }
    note_word_of_sync(layer);
    return true;
}

/* Bytes in a block that is not the layer's own tell of a write whose records are all lost. */
static bool has_only_known_blocks(struct layer *layer)
{
    static const char zeros[STAGED_BLOCK];
    char block[STAGED_BLOCK];
    struct file file;
    layer_hold(layer);
    bool ok = layer_file(layer, &file);
    for (uint64_t at = 0; ok && at < layer->limit; at += STAGED_BLOCK) {
        size_t size = bytes_within(layer->limit, at, STAGED_BLOCK);
        ok = blocks_has(&layer->staged, at / STAGED_BLOCK) ||
             (file_read(file, block, size, at) && memcmp(block, zeros, size) == 0);
    }
    layer_release(layer);
    return ok;
}

bool layer_settle(struct layer *layer)
{
    struct stage *stage = layer->store->stage;
    struct stat status;
    layer->sealed = true;
    if (!layer->path || layer->borrowed)
        return true;
    bool exists = lstat(layer->path, &status) == 0;
    bool has_gaps = layer->store->gaps;
    if (exists && (uint64_t)status.st_size == layer->size &&
        (!has_gaps || has_only_known_blocks(layer)))
        return true;
    /* What no crash explains is left as it is, so that putting the file back mends it. */
    bool is_short = !exists || (uint64_t)status.st_size < layer->size;
    layer->lost |= !layer->suspect || has_gaps || (is_short && stage->read_only);
    layer->suspect = true;
    if (layer->lost || stage->read_only)
        return true;
    layer_distrust(layer);
    layer->synced = false;
    /* Resizing destroys the evidence, so the record that casts the doubt must be safe first. */
    if (!stage_sync(stage))
        return false;
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, layer->path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600))
        return false;
    stage->names_synced = false;
    return file_resize(file, layer->size);
}
