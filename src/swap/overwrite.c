#include "swap/overwrite.h"

#include "base/byte_order.h"
#include "base/clock.h"
#include "base/copy.h"
#include "base/hash.h"
#include "base/report.h"
#include "base/sys.h"
#include "format/commit_mark.h"
#include "format/safetensors/header.h"
#include "swap/intent.h"
#include "swap/lease.h"

#define NOTE_VERB "overwrite"
#define NOTE_LIMIT (256 * MIB)

bool overwrite_add(struct overwrite *overwrite, struct overwritten file)
{
    file.file = NO_FILE;
    file.name = arena_strdup(&overwrite->arena, file.name);
    return file.name && VEC_PUSH(&overwrite->files, file);
}

bool overwrite_open(struct overwrite *overwrite, struct overwritten *file, const char *anchor)
{
    char path[PATH_MAX];
    if (!path_sibling(path, anchor, file->name))
        return false;
    const char *kept = arena_strdup(&overwrite->arena, path);
    return kept && file_open(&file->file, kept, O_RDWR, 0);
}

void overwrite_free(struct overwrite *overwrite)
{
    VEC_EACH (file, &overwrite->files) {
        if (file->file.fd >= 0)
            lease_end(file->file);
        file_close(&file->file);
    }
    free(overwrite->files.items);
    redo_close(&overwrite->redo);
    arena_free(&overwrite->arena);
}

/* One line, so that its checksum makes it all or nothing. */
static bool write_note(struct overwrite *overwrite)
{
    AUTO_BUF struct buf text = {0};
    size_t begin = record_begin(&text, NOTE_VERB);
    record_number(&text, overwrite->token);
    record_number(&text, (uint64_t)overwrite->began);
    record_number(&text, overwrite->redo.length);
    VEC_EACH (file, &overwrite->files) {
        record_word(&text, file->name);
        record_number(&text, file->size);
        record_number(&text, file->header_length);
        record_number(&text, (uint64_t)file->mtime);
    }
    record_end(&text, begin);

    char path[PATH_MAX];
    overwrite->stage->names_synced = false;
    if (!buf_ok(&text) || !stage_path(overwrite->stage, INTENT, path) || !io_remove(path))
        return false;
    return io_write_new(path, 0600, text.data, text.length) && stage_sync_names(overwrite->stage);
}

bool overwrite_read_note(struct overwrite *overwrite, bool *found)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct record record;
    *found = false;
    if (!intent_exists(overwrite->stage))
        return true;
    if (!stage_path(overwrite->stage, INTENT, path) || !io_slurp(path, NOTE_LIMIT, &text))
        return false;
    if (!text.length || !record_open(&record, text.data, text.length - 1))
        return true;
    if (!str_eq(record.verb, NOTE_VERB))
        return true;

    *found = true;
    overwrite->token = record_next_number(&record);
    overwrite->began = (int64_t)record_next_number(&record);
    overwrite->redo.length = record_next_number(&record);
    while (record_has_more(&record)) {
        struct overwritten file = {.name = record_next_word(&record)};
        file.size = record_next_number(&record);
        file.header_length = record_next_number(&record);
        file.mtime = (int64_t)record_next_number(&record);
        record.malformed |= !intent_may_name(file.name) || file.header_length > HEADER_LIMIT;
        if (!overwrite_add(overwrite, file))
            return false;
    }
    if (record.malformed || overwrite->token > COMMIT_TOKEN_MASK)
        return FAIL(EINVAL, "%s is not a note that this stfs understands", path);
    return true;
}

bool overwrite_next_patch(struct overwrite *overwrite, uint64_t *position, struct patch *patch)
{
    if (!redo_next(&overwrite->redo, position, patch))
        return false;
    if (patch->file < overwrite->files.count && patch->offset >= COMMIT_MARK_SIZE &&
        patch->offset + patch->size <= overwrite->files.items[patch->file].size)
        return true;
    return FAIL(EBADMSG, "%s has a patch that lies outside the model", overwrite->redo.path);
}

/* Each patch is checked just before it is written, too. */
static bool play_log(struct overwrite *overwrite, bool writing)
{
    struct redo *redo = &overwrite->redo;
    AUTO_FREE char *data = mem_alloc(PATCH_LIMIT);
    if (!data)
        return false;
    for (uint64_t position = 0; position < redo->length;) {
        struct patch patch;
        if (!overwrite_next_patch(overwrite, &position, &patch) || !redo_read(redo, &patch, data))
            return false;
        if (!writing)
            continue;
        struct file file = overwrite->files.items[patch.file].file;
        if (!file_write(file, data, (size_t)patch.size, patch.offset))
            return false;
        /* Stopping now would leave the model unusable, so an interrupt is passed over. */
        (void)!progress_add(patch.size);
        start_writeback(file, patch.offset, patch.size);
    }
    return true;
}

bool overwrite_verify(struct overwrite *overwrite)
{
    return play_log(overwrite, false);
}

/* A note that recovery would refuse must show now, while the files are whole. */
static bool read_note_back(const struct overwrite *overwrite)
{
    CLEANUP(overwrite_free) struct overwrite noted = OVERWRITE_IN(overwrite->stage);
    bool found;
    if (!overwrite_read_note(&noted, &found))
        return false;
    if (found && noted.token == overwrite->token && noted.files.count == overwrite->files.count)
        return true;
    return FAIL(EIO, "the note in %s does not read back as it was written",
                overwrite->stage->folder);
}

bool overwrite_prepare(struct overwrite *overwrite)
{
    if (!file_sync(overwrite->redo.log) || !overwrite_verify(overwrite))
        return false;
    overwrite->token = random_u64() & COMMIT_TOKEN_MASK;
    overwrite->began = clock_now();
    return write_note(overwrite) && read_note_back(overwrite);
}

bool overwrite_abandon(struct overwrite *overwrite)
{
    struct stage *stage = overwrite->stage;
    return intent_remove(stage) && redo_remove(stage) && stage_abandon_next(stage);
}

static bool write_prefix(struct file file, uint64_t prefix)
{
    unsigned char bytes[COMMIT_MARK_SIZE];
    store_little_endian(bytes, sizeof bytes, prefix);
    return file_write(file, bytes, sizeof bytes, 0);
}

static bool sync_files(const struct overwrite *overwrite)
{
    VEC_EACH (file, &overwrite->files)
        if (!file_sync(file->file))
            return false;
    return true;
}

static bool mark_files(const struct overwrite *overwrite)
{
    VEC_EACH (file, &overwrite->files) {
        struct commit_mark mark = {overwrite->token, file->header_length};
        if (!write_prefix(file->file, commit_mark_encode(mark)))
            return false;
    }
    return sync_files(overwrite);
}

/* The size and the inode stay, so only the time tells rsync, make and stfs that the file is new. */
static bool outdate(const struct overwritten *file)
{
    struct stat status;
    if (!file_stat(file->file, &status))
        return false;
    if (time_from_spec(status.st_mtim) != file->mtime)
        return true;
    if (sys_set_mtime(file->file.fd, time_to_spec(file->mtime + 2 * SECOND)) != 0)
        return FAIL_ERRNO("cannot set the time of %s", file->file.path);
    return true;
}

bool overwrite_unmark(struct overwrite *overwrite)
{
    VEC_EACH (file, &overwrite->files) {
        struct commit_mark mark = {overwrite->token, file->header_length};
        if (!write_prefix(file->file, commit_mark_covered(mark)) || !outdate(file))
            return false;
    }
    return sync_files(overwrite);
}

bool overwrite_apply(struct overwrite *overwrite)
{
    if (!mark_files(overwrite))
        return false;
    if (!play_log(overwrite, true) || !sync_files(overwrite))
        return false;
    return overwrite_unmark(overwrite);
}

bool overwrite_finish(struct overwrite *overwrite)
{
    struct stage *stage = overwrite->stage;
    return stage_advance(stage) && intent_remove(stage) && redo_remove(stage);
}
