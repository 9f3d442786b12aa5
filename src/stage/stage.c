#include "stage/stage.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/copy.h"
#include "base/hash.h"
#include "base/sys.h"
#include "base/text.h"
#include "stage/stage_list.h"

#define JOURNAL "journal"
#define NEXT_JOURNAL "journal.next"
#define ORIGIN "origin"
#define DATA_PREFIX "data-"
#define BORROWED_PREFIX "borrowed-"

/* Room kept behind the journal, so that a full disk can still record a close or a removal. */
#define RESERVE (64 * KIB)

#define SMALL_FILE_LIMIT (256 * MIB)

enum { PLAIN_NAME_MAX = 200 };

static bool name_folder(PATH_OUT(folder), const char *target, const char *parent)
{
    const char *name = path_name(target);
    char leaf[PATH_MAX];
    if (parent) {
        /* Many models are called model.safetensors, and may share one parent. */
        if (!path_format(leaf, "%.*s-%016" PRIx64 STAGE_ENDING, PLAIN_NAME_MAX, name,
                         hash_string(target, 0)))
            return false;
        return path_join(folder, parent, leaf);
    }
    bool named;
    if (strlen(name) > PLAIN_NAME_MAX)
        named = path_format(leaf, ".%.*s-%016" PRIx64 STAGE_ENDING, PLAIN_NAME_MAX, name,
                            hash_string(name, 0));
    else
        named = path_format(leaf, ".%s" STAGE_ENDING, name);
    return named && path_sibling(folder, target, leaf);
}

static bool is_stage(const char *folder)
{
    char journal[PATH_MAX];
    return ends_with(folder, STAGE_ENDING) && path_join(journal, folder, JOURNAL) &&
           path_exists(journal);
}

bool stage_is_namesake(const char *folder, const char *target)
{
    const char *name = path_name(target), *leaf = path_name(folder);
    size_t length = strnlen(name, PLAIN_NAME_MAX);
    return strncmp(leaf, name, length) == 0 && leaf[length] == '-' && is_stage(folder);
}

bool stage_at(struct stage *stage, const char *folder)
{
    *stage = (struct stage){.journal = NO_FILE};
    return path_copy(stage->folder, folder) && stage_path(stage, JOURNAL, stage->journal_path);
}

bool stage_locate(struct stage *stage, const char *target, const char *parent)
{
    char folder[PATH_MAX];
    *stage = (struct stage){.journal = NO_FILE};
    /* Naming a stage itself takes up its edits, whatever they were bound for. */
    if (parent && is_stage(parent))
        return stage_at(stage, parent);
    if (!name_folder(folder, target, parent) || !stage_at(stage, folder))
        return false;
    stage->has_parent = parent;
    return true;
}

static void detach(struct stage *stage)
{
    file_close(&stage->journal);
    stage->length = stage->reserved = 0;
    stage->boot_recorded = stage->names_synced = stage->path_synced = false;
    stage->journal_synced = stage->sync_failed = stage->is_noted = false;
}

void stage_close(struct stage *stage)
{
    detach(stage);
    buf_free(&stage->preamble);
}

bool stage_path(const struct stage *stage, const char *name, PATH_OUT(path))
{
    return path_join(path, stage->folder, name);
}

bool stage_data_path(const struct stage *stage, uint64_t id, PATH_OUT(path))
{
    return path_format(path, "%s/" DATA_PREFIX "%" PRIu64, stage->folder, id);
}

bool stage_borrowed_path(const struct stage *stage, uint64_t id, PATH_OUT(path))
{
    return path_format(path, "%s/" BORROWED_PREFIX "%" PRIu64, stage->folder, id);
}

static bool is_own(const char *folder, uid_t owner)
{
    enum { NOBODY = 65534 };
    if (owner == geteuid() || owner == NOBODY)
        return true;
    /* Network filesystems may show every file under one owner: that of the folder around it. */
    char parent[PATH_MAX];
    struct stat around;
    path_folder(parent, folder);
    return stat(parent, &around) == 0 && around.st_uid == owner && access(folder, R_OK | W_OK) == 0;
}

bool stage_probe(const struct stage *stage, bool *exists)
{
    struct stat status;
    *exists = lstat(stage->folder, &status) == 0;
    if (!*exists)
        return errno == ENOENT || FAIL_ERRNO("cannot examine %s", stage->folder);
    if (!S_ISDIR(status.st_mode))
        return FAIL(ENOTDIR, "%s should be a folder of staged edits; move it away", stage->folder);
    if (is_own(stage->folder, status.st_uid))
        return true;
    return FAIL(EACCES, "%s holds the staged edits of another user (uid %u)", stage->folder,
                (unsigned)status.st_uid);
}

/* Unlike the lock on the model, this one reaches other machines on NFS. */
static bool lock_journal(const struct stage *stage, struct file journal)
{
    if (flock(journal.fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    return FAIL(EBUSY, "the edits in %s are in use by another mount", stage->folder);
}

static bool open_journal(struct stage *stage, int flags)
{
    flags |= O_NOFOLLOW | (stage->read_only ? O_RDONLY : O_RDWR);
    if (!file_open(&stage->journal, stage->journal_path, flags, 0600))
        return false;
    if (lock_journal(stage, stage->journal))
        return true;
    file_close(&stage->journal);
    return false;
}

bool stage_is_stranded(const struct stage *stage)
{
    /* Once ext4 has stopped writing after an error, access() may still say that all is well. */
    int fd = open(stage->journal_path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == EROFS;
    close(fd);
    return false;
}

bool stage_attach(struct stage *stage)
{
    struct stat status;
    detach(stage);
    stage->read_only = stage_is_stranded(stage);
    if (!open_journal(stage, 0))
        return last_error()->code == ENOENT;
    if (!file_stat(stage->journal, &status)) {
        detach(stage);
        return false;
    }
    stage->length = (uint64_t)status.st_size;
    return true;
}

bool stage_write_file(const struct stage *stage, const char *name, const char *text)
{
    char path[PATH_MAX], next[PATH_MAX];
    if (!stage_path(stage, name, path) || !path_format(next, "%s.next", path))
        return false;
    if (!io_remove(next) || !io_write_new(next, 0600, text, strlen(text)))
        return false;
    return io_rename(next, path) && io_sync_folder(stage->folder);
}

bool stage_read_file(const struct stage *stage, const char *name, struct buf *text)
{
    char path[PATH_MAX];
    if (!stage_path(stage, name, path))
        return false;
    return (!path_exists(path) || io_slurp(path, SMALL_FILE_LIMIT, text)) && buf_ok(text);
}

bool stage_write_origin(const struct stage *stage)
{
    char path[PATH_MAX];
    if (*stage->origin)
        return stage_write_file(stage, ORIGIN, stage->origin);
    if (!stage_path(stage, ORIGIN, path))
        return false;
    return !path_exists(path) || (io_remove(path) && io_sync_folder(stage->folder));
}

bool stage_read_origin(const struct stage *stage, PATH_OUT(origin))
{
    AUTO_BUF struct buf text = {0};
    *origin = '\0';
    return stage_read_file(stage, ORIGIN, &text) && path_copy(origin, text.data);
}

bool stage_has_moved(const struct stage *stage)
{
    struct stat open, named;
    if (!stage_is_attached(stage) || fstat(stage->journal.fd, &open) != 0 || !open.st_nlink)
        return false;
    if (lstat(stage->journal_path, &named) != 0)
        return errno == ENOENT;
    return named.st_dev != open.st_dev || named.st_ino != open.st_ino;
}

/* Data files are found by their paths, which would now lead into a copy. */
static bool check_not_displaced(const struct stage *stage)
{
    if (!stage_has_moved(stage) || !path_exists(stage->folder))
        return true;
    return FAIL(ESTALE, "%s has been moved, and another folder has its name; " STAGE_MOVED_ADVICE,
                stage->folder);
}

/* After `cp -al`, what is appended would be staged for both models. */
static bool unshare_journal(struct stage *stage)
{
    char path[PATH_MAX];
    struct stat status;
    AUTO_CLOSE struct file copy = NO_FILE;
    if (!file_stat(stage->journal, &status))
        return false;
    if (status.st_nlink < 2 || stage_has_moved(stage))
        return true;
    if (!stage_path(stage, JOURNAL ".copy", path) || !io_remove(path))
        return false;
    if (!copy_file(stage->journal_path, path, true) || !file_open(&copy, path, O_RDWR, 0))
        return false;
    if (!lock_journal(stage, copy) || !io_rename(path, stage->journal_path))
        return false;
    int shared = stage->journal.fd;
    stage->journal.fd = copy.fd;
    copy.fd = shared;
    stage->reserved = 0;
    stage->names_synced = false;
    return true;
}

bool stage_make_parent(struct stage *stage)
{
    char parent[PATH_MAX];
    path_folder(parent, stage->folder);
    if (!stage->has_parent || path_exists(parent))
        return true;
    stage->made_parent = true;
    return io_make_folder(parent, 0700) && io_sync_parent(parent);
}

bool stage_create(struct stage *stage)
{
    bool exists;
    if (stage_is_attached(stage))
        return check_not_displaced(stage) && unshare_journal(stage);
    if (!stage_make_parent(stage) || !stage_probe(stage, &exists) ||
        !io_make_folder(stage->folder, 0700))
        return false;
    if (!path_exists(stage->journal_path) && !stage_write_origin(stage))
        return false;
    if (open_journal(stage, O_CREAT | O_EXCL))
        return true;
    if (last_error()->code == EEXIST)
        error_set(EBUSY, "another mount has staged edits in %s", stage->folder);
    return false;
}

static void add_magic(struct buf *out)
{
    size_t begin = record_begin(out, STAGE_MAGIC);
    record_number(out, STAGE_FORMAT);
    record_end(out, begin);
}

static void add_boot(struct buf *out)
{
    char boot[40];
    sys_boot_id(boot);
    size_t begin = record_begin(out, "boot");
    record_word(out, boot);
    record_end(out, begin);
}

static bool write_at_end(struct stage *stage, struct buf *text)
{
    if (stage->length + text->length + RESERVE > stage->reserved &&
        fallocate(stage->journal.fd, FALLOC_FL_KEEP_SIZE, (off_t)stage->length,
                  (off_t)(text->length + 2 * RESERVE)) == 0)
        stage->reserved = stage->length + text->length + 2 * RESERVE;
    if (!buf_ok(text))
        return false;
    if (file_write(stage->journal, text->data, text->length, stage->length)) {
        stage->length += text->length;
        return true;
    }
    /* Some of the records may be whole, and must not be replayed. */
    stage->sync_failed |= sys_ftruncate(stage->journal.fd, stage->length) != 0;
    stage->reserved = 0;
    return false;
}

bool stage_append(struct stage *stage, struct buf *records)
{
    if (stage->read_only)
        return FAIL(EROFS, "%s cannot be written", stage->folder);
    if (!buf_ok(records) || !buf_ok(&stage->preamble) || !stage_create(stage))
        return false;
    stage->journal_synced = false;
    if (stage->boot_recorded && !stage->preamble.length)
        return write_at_end(stage, records);
    AUTO_BUF struct buf text = {0};
    if (!stage->length)
        add_magic(&text);
    if (!stage->boot_recorded)
        add_boot(&text);
    buf_add(&text, stage->preamble.data, stage->preamble.length);
    buf_add(&text, records->data, records->length);
    if (!write_at_end(stage, &text))
        return false;
    stage->boot_recorded = true;
    buf_free(&stage->preamble);
    return true;
}

bool stage_sync_names(struct stage *stage)
{
    if (!stage->names_synced && !io_sync_folder(stage->folder))
        return false;
    stage->names_synced = true;
    if (!stage->path_synced && !io_sync_parent(stage->folder))
        return false;
    stage->path_synced = true;
    return true;
}

bool stage_sync(struct stage *stage)
{
    if (!stage_is_attached(stage) || stage->journal_synced || stage->read_only)
        return true;
    if (stage->sync_failed)
        return FAIL(EIO, "%s could not be written to disk earlier; mount again to go on",
                    stage->journal_path);
    if (!stage_sync_names(stage))
        return false;
    if (!file_sync(stage->journal)) {
        stage->sync_failed = true;
        return false;
    }
    stage->journal_synced = true;
    /* Damage in front of this mark is rot, not a torn write. Losing the mark is harmless. */
    AUTO_BUF struct buf mark = {0};
    record_end(&mark, record_begin(&mark, "synced"));
    if (stage->length)
        write_at_end(stage, &mark);
    return true;
}

bool stage_prepare_next(struct stage *stage, struct buf *records)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE struct file next = NO_FILE;
    if (!buf_ok(records) || !stage_create(stage) || !stage_path(stage, NEXT_JOURNAL, path))
        return false;
    if (!io_remove(path) || !file_open(&next, path, O_WRONLY | O_CREAT | O_EXCL, 0600))
        return false;
    stage->names_synced = false;
    if (!records->length)
        return true;
    add_magic(&text);
    add_boot(&text);
    buf_add(&text, records->data, records->length);
    return buf_ok(&text) && file_write(next, text.data, text.length, 0) && file_sync(next);
}

bool stage_advance(struct stage *stage)
{
    char next[PATH_MAX];
    if (!stage_path(stage, NEXT_JOURNAL, next))
        return false;
    buf_free(&stage->preamble);
    detach(stage);
    /* An interrupted run may have done the rename already. */
    if (path_exists(next) && !io_rename(next, stage->journal_path))
        return false;
    if (!io_sync_folder(stage->folder) || !stage_attach(stage))
        return false;
    if (stage->length)
        return true;
    detach(stage);
    return io_remove(stage->journal_path);
}

bool stage_abandon_next(struct stage *stage)
{
    char next[PATH_MAX];
    return stage_path(stage, NEXT_JOURNAL, next) && io_remove(next);
}

static bool remove_folder(const struct stage *stage)
{
    char note[PATH_MAX];
    if (stage_path(stage, STAGE_NOTE, note) && path_exists(note))
        stage_list_remove(stage->folder);
    return io_remove_tree(stage->folder);
}

bool stage_sweep(struct stage *stage, bool (*is_used)(void *context, uint64_t id), void *context)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!stage_is_attached(stage))
        return remove_folder(stage);
    if (!io_list(stage->folder, &listing))
        return false;
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        uint64_t id;
        if (!starts_with(*name, DATA_PREFIX) && !starts_with(*name, BORROWED_PREFIX))
            continue;
        if (!parse_u64(strchr(*name, '-') + 1, &id) || is_used(context, id))
            continue;
        if (!stage_path(stage, *name, path) || !io_remove(path))
            return false;
    }
    return true;
}

/* Only its journal can still be reached. The next command on the model removes the rest. */
static bool empty_moved_stage(struct stage *stage)
{
    struct stat status;
    if (!file_stat(stage->journal, &status))
        return false;
    if (status.st_nlink > 1)
        return FAIL(ESTALE, "%s has been moved and linked; run `stfs discard` on the new path",
                    stage->folder);
    if (!file_resize(stage->journal, 0) || !file_sync(stage->journal))
        return false;
    stage_close(stage);
    return true;
}

bool stage_destroy(struct stage *stage)
{
    if (stage_has_moved(stage))
        return empty_moved_stage(stage);
    buf_free(&stage->preamble);
    detach(stage);
    stage->read_only = false;
    if (!path_exists(stage->folder))
        return true;
    /* The journal goes first, so that no crash leaves one whose data files are gone. */
    return io_remove(stage->journal_path) && io_sync_folder(stage->folder) && remove_folder(stage);
}

bool stage_withdraw(struct stage *stage)
{
    char parent[PATH_MAX];
    path_folder(parent, stage->folder);
    if (!stage_destroy(stage))
        return false;
    /* Another command may have put its stage there meanwhile. */
    return !stage->made_parent || io_remove(parent) || last_error()->code == ENOTEMPTY;
}
