#include "model/staging.h"

#include "base/clock.h"

/* Scattered writes are recorded at least this often, which bounds memory and line length. */
enum { UNRECORDED_RUNS_MAX = 4096 };

enum {
    STATE_OPEN = 1,
    STATE_SUSPECT = 2,
    STATE_SYNCED = 4,
    STATE_HAS_DATA_FILE = 8,
    STATE_SPENT = 16,
    STATE_HAS_BASIS = 32,
};

static void add_state(struct buf *out, const struct content *content, bool with_runs)
{
    size_t begin = record_begin(out, "state");
    record_number(out, content->id);
    record_number(out, (content_is_open(content) ? STATE_OPEN : 0) |
                           (content_is_spent(content) ? STATE_SPENT : 0) |
                           (content->basis ? STATE_HAS_BASIS : 0) |
                           (content->suspect ? STATE_SUSPECT : 0) |
                           (content->synced ? STATE_SYNCED : 0) |
                           (content->data_path ? STATE_HAS_DATA_FILE : 0));
    record_number(out, content->size);
    record_number(out, content->base_limit);
    record_number(out, (uint64_t)content->mtime);
    VEC_EACH (run, &content->unrecorded) {
        if (!with_runs)
            break;
        record_number(out, run->first);
        record_number(out, run->end);
    }
    record_end(out, begin);
}

void staging_describe(struct buf *out, const struct content *content)
{
    add_state(out, content, false);
}

bool staging_record(struct content *content)
{
    bool open = content_is_open(content);
    if (content->dropped)
        content->unrecorded.count = 0;
    if (!content->id || content->dropped ||
        (!content->record_due && content->recorded_open == open))
        return true;
    AUTO_BUF struct buf record = {0};
    add_state(&record, content, true);
    if (!stage_append(content->stage, &record))
        return false;
    content->unrecorded.count = 0;
    content->record_due = false;
    content->recorded_open = open;
    content->recorded_synced |= content->synced && content->data_path;
    return true;
}

/* Withdraws the journal's word that the content is whole, before the data file is touched. */
static bool begin_change(struct content *content, struct file *file)
{
    bool must_tell = content->synced || !content->recorded_open;
    content->synced = false;
    content->record_due = true;
    content->version++;
    content->is_copy_of_view = content->closing = false;
    content->mtime = clock_now();
    if (!content_data_file(content, true, file))
        return false;
    if ((must_tell || content->unrecorded.count >= UNRECORDED_RUNS_MAX) &&
        !staging_record(content)) {
        content->recorded_open = false;
        return false;
    }
    content->record_due = true;
    if (content->recorded_synced && !content->dropped && !stage_sync(content->stage))
        return false;
    content->recorded_synced = false;
    return true;
}

static bool give_up(struct content *content)
{
    content->suspect = true;
    content->rewritten_to = 0;
    return false;
}

static bool copy_up(struct content *content, struct file file, uint64_t from, uint64_t to)
{
    char block[STAGED_BLOCK];
    return from >= to || blocks_has(&content->staged, from / STAGED_BLOCK) ||
           (content_read(content, block, (size_t)(to - from), from) &&
            file_write(file, block, (size_t)(to - from), from));
}

static bool mark_staged(struct content *content, uint64_t first, uint64_t end)
{
    if (blocks_has(&content->staged, first) && blocks_run_end(&content->staged, first, end) == end)
        return true;
    if (!VEC_RESERVE(&content->unrecorded, 1) || !blocks_add(&content->staged, first, end))
        return false;
    struct block_run *runs = content->unrecorded.items;
    size_t count = content->unrecorded.count;
    if (count && runs[count - 1].first <= first && first <= runs[count - 1].end)
        runs[count - 1].end = max_u64(runs[count - 1].end, end);
    else
        runs[content->unrecorded.count++] = (struct block_run){first, end};
    return true;
}

/* Fills the rest of the blocks that a write covers in part, and hands them to the data file. */
static bool cover_base(struct content *content, struct file file, uint64_t offset, uint64_t end)
{
    if (offset >= content->base_limit)
        return true;
    end = min_u64(end, content->base_limit);
    uint64_t first = offset / STAGED_BLOCK, last = div_round_up(end, STAGED_BLOCK);
    return copy_up(content, file, first * STAGED_BLOCK, offset) &&
           copy_up(content, file, end, min_u64(last * STAGED_BLOCK, content->base_limit)) &&
           mark_staged(content, first, last);
}

static bool flatten(struct content *content, struct file file)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(content->base_limit, MIB));
    if (!buffer)
        return false;
    for (uint64_t at = 0, part; at < content->base_limit; at += part) {
        part = min_u64(content->base_limit - at, MIB);
        if (!content_read(content, buffer, (size_t)part, at) ||
            !file_write(file, buffer, (size_t)part, at))
            return false;
    }
    content->base_limit = 0;
    return true;
}

bool staging_flatten(struct content *content)
{
    struct file file;
    int64_t mtime = content->mtime;
    uint64_t limit = content->base_limit;
    /* The copy is on disk before the journal can hear that the base is no longer needed. */
    bool ok = !limit || (begin_change(content, &file) && flatten(content, file) &&
                         file_sync(file) && stage_sync_names(content->stage));
    content->mtime = mtime;
    if (!ok) {
        content->base_limit = limit;
        return false;
    }
    /* Or it would keep a replaced model's disk space from being freed. */
    source_unref(content->base.source);
    content->base.source = NULL;
    content->base.tensor = NULL;
    return true;
}

/* A later release may render a text differently, so an edited one must not depend on its base. */
static bool leave_text_base(struct content *content, struct file file)
{
    return !content->base.text || !content->base_limit || flatten(content, file);
}

bool staging_write(struct content *content, const void *data, size_t size, uint64_t offset)
{
    uint64_t end;
    struct file file;
    if (!add_u64(offset, size, &end) || end > INT64_MAX)
        return FAIL_CODE(EFBIG);
    if (!size)
        return true;
    if (!begin_change(content, &file) || !leave_text_base(content, file))
        return give_up(content);
    if (!file_write(file, data, size, offset) || !cover_base(content, file, offset, end)) {
        /* Cut off what got past the end, or growing the file later would show it. */
        struct error cause = *last_error();
        if (file_resize(file, content->size))
            *last_error() = cause;
        return give_up(content);
    }
    content->size = max_u64(content->size, end);
    if (offset <= content->rewritten_to)
        content->rewritten_to = max_u64(content->rewritten_to, end);
    content->suspect &= content->rewritten_to < content->size;
    return true;
}

bool staging_truncate(struct content *content, uint64_t size)
{
    struct file file;
    if (!begin_change(content, &file) || (size && !leave_text_base(content, file)) ||
        !file_resize(file, size))
        return false;
    content->size = size;
    content->basis = size ? content->basis : 0;
    content->base_limit = min_u64(content->base_limit, size);
    content->rewritten_to = min_u64(content->rewritten_to, size);
    content->suspect &= content->rewritten_to < size;
    return staging_record(content);
}

bool staging_allocate(struct content *content, uint64_t offset, uint64_t size)
{
    struct file file;
    if (!content_data_file(content, true, &file))
        return false;
    return fallocate(file.fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0 ||
           errno == ENOTSUP || errno == ENOSYS || FAIL_ERRNO("cannot extend %s", file.path);
}

bool staging_sync_data(struct content *content)
{
    struct file file;
    if (content->synced || content->dropped)
        return true;
    content_hold(content);
    bool ok = content_data_file(content, false, &file) && (file.fd < 0 || file_sync(file));
    content_release(content);
    return ok;
}

bool staging_record_sync(struct content *content, bool succeeded)
{
    if (content->synced || content->dropped)
        return staging_record(content);
    content->record_due = true;
    if (succeeded) {
        content->synced = stage_sync_names(content->stage);
        return content->synced && staging_record(content);
    }
    /* The kernel may have dropped the pages, and a second sync would not say so. */
    struct error cause = *last_error();
    give_up(content);
    if (staging_record(content))
        *last_error() = cause;
    return false;
}

bool staging_replay(struct content *content, struct record *record, bool same_boot)
{
    uint64_t flags = record_next_number(record);
    content->size = record_next_number(record);
    content->base_limit = min_u64(content->base_limit, record_next_number(record));
    content->mtime = (int64_t)record_next_number(record);
    content->synced = flags & STATE_SYNCED;
    content->recorded_synced = content->synced;
    content->suspect = flags & (STATE_OPEN | STATE_SUSPECT) || !(content->synced || same_boot);
    content->is_copy_of_view = flags & STATE_SPENT && !content->suspect;
    /* Versions of views end with their mount, so this one matches none. */
    content->basis = flags & STATE_HAS_BASIS;
    record->malformed |= content->size > INT64_MAX || content->base_limit > content->size;
    while (record_has_more(record)) {
        uint64_t first = record_next_number(record);
        if (!blocks_add(&content->staged, first, record_next_number(record)))
            return false;
    }
    char path[PATH_MAX];
    return !(flags & STATE_HAS_DATA_FILE) || content->data_path ||
           (stage_data_path(content->stage, content->id, path) &&
            (content->data_path = mem_strdup(path)));
}

bool staging_settle(struct content *content)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct stat status;
    if (!content->data_path)
        return true;
    if (!file_open(&file, content->data_path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600) ||
        !file_stat(file, &status))
        return false;
    if ((uint64_t)status.st_size == content->size)
        return true;
    /* Resizing destroys the evidence, so record it first. Not twice: the disk may be full. */
    bool known = content->suspect;
    content->suspect = content->record_due = true;
    content->synced = false;
    return (known || staging_record(content)) && stage_sync(content->stage) &&
           file_resize(file, content->size);
}

void staging_drop(struct content *content)
{
    if (content && content->covered)
        return;
    for (struct file ignored; content && !content->dropped; content = content->base.uncast) {
        /* If the file cannot be opened now, its reader gets an error later. */
        if (content->users)
            (void)!content_data_file(content, false, &ignored);
        content->dropped = true;
    }
}

void staging_reclaim(struct content *content)
{
    /* A failure only leaves the file for the next sweep. */
    for (; content; content = content->base.uncast)
        if (content->data_path && (!content->recorded_synced || stage_sync(content->stage)))
            (void)!io_remove(content->data_path);
}
