#include "stage/staged_file.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/sys.h"

/* Keeps a last release, which closes the data file, apart from a first hold. */
static pthread_mutex_t holders_lock = PTHREAD_MUTEX_INITIALIZER;

struct staged_file *staged_new(struct staged_store *store, uint64_t id, uint64_t size,
                               uint64_t limit)
{
    assert(limit <= size);
    struct staged_file *staged = mem_alloc(sizeof *staged);
    if (!staged)
        return NULL;
    *staged =
        (struct staged_file){.references = 1,
                             .store = store,
                             .id = id,
                             /* A steady stream of reads must not keep a write waiting for ever. */
                             .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                             .size = size,
                             .limit = limit,
                             .blocks.count = div_round_up(limit, STAGED_BLOCK),
                             .fd = -1,
                             .mtime = clock_now(),
                             .synced = true,
                             .journal.gaps = store->gaps};
    return staged;
}

struct staged_file *staged_ref(struct staged_file *staged)
{
    atomic_fetch_add(&staged->references, 1);
    return staged;
}

void staged_unref(struct staged_file *staged)
{
    if (!staged || atomic_fetch_sub(&staged->references, 1) > 1)
        return;
    assert(!staged->placed);
    struct file file = {staged->fd, NULL};
    file_close(&file);
    /* A failure only leaves the file for the next sweep. */
    if (staged->path && !staged->dropped && !staged->journal.stamp)
        sys_remove(staged->path);
    pthread_rwlock_destroy(&staged->lock);
    blocks_free(&staged->blocks);
    free(staged->journal.new_runs.items);
    free(staged->path);
    free(staged->loan);
    free(staged);
}

void staged_hold(struct staged_file *staged)
{
    pthread_mutex_lock(&holders_lock);
    staged->holders++;
    pthread_mutex_unlock(&holders_lock);
}

void staged_release(struct staged_file *staged)
{
    struct file file = NO_FILE;
    pthread_mutex_lock(&holders_lock);
    assert(staged->holders > 0);
    if (--staged->holders == 0 && !(staged->pins && staged->dropped))
        file.fd = atomic_exchange(&staged->fd, -1);
    pthread_mutex_unlock(&holders_lock);
    file_close(&file);
}

void staged_pin(struct staged_file *staged)
{
    staged->pins++;
}

void staged_unpin(struct staged_file *staged)
{
    staged_hold(staged);
    staged->pins--;
    staged_release(staged);
}

bool staged_create_file(struct staged_file *staged)
{
    assert(staged->holders > 0 && !staged->borrowed);
    if (staged->path)
        return true;
    struct stage *stage = staged->store->stage;
    char path[PATH_MAX];
    AUTO_CLOSE struct file file = NO_FILE;
    if (!stage_create(stage) || !stage_data_path(stage, staged->id, path))
        return false;
    if (!file_open(&file, path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600))
        return false;
    stage->names_synced = false;
    char *copy = file_resize(file, staged->size) ? mem_strdup(path) : NULL;
    if (!copy || staged->dropped)
        sys_remove(path);
    if (!copy)
        return false;
    pthread_rwlock_wrlock(&staged->lock);
    staged->path = copy;
    staged->fd = file.fd;
    pthread_rwlock_unlock(&staged->lock);
    file.fd = -1;
    return true;
}

bool staged_is_shared(const struct staged_file *staged)
{
    struct stat status;
    return staged->path && lstat(staged->path, &status) == 0 && status.st_nlink > 1;
}

static bool open_data_file(const struct staged_file *staged, struct file *file)
{
    bool may_write = !staged->sealed && !staged->store->stage->read_only;
    if (file_open(file, staged->path, (may_write ? O_RDWR : O_RDONLY) | O_NOFOLLOW, 0))
        return true;
    /* The disk may have gone read-only under the mount, and the edits must still get out. */
    if (may_write && last_error()->code == EROFS)
        return file_open(file, staged->path, O_RDONLY | O_NOFOLLOW, 0);
    return false;
}

bool staged_open(struct staged_file *staged, struct file *file)
{
    assert(staged->holders > 0);
    *file = (struct file){staged->fd, staged->path};
    if (staged->lost)
        return FAIL(EIO, "the staged bytes of this file are lost");
    if (file->fd >= 0 || !staged->path)
        return true;
    if (staged->dropped || !open_data_file(staged, file)) {
        if (staged->dropped)
            return FAIL(ESTALE, "the file has been replaced");
        last_error()->code = EIO;
        return false;
    }
    /* Several readers can get here at once. */
    int first = -1;
    if (!atomic_compare_exchange_strong(&staged->fd, &first, file->fd)) {
        close(file->fd);
        file->fd = first;
    }
    return true;
}

bool staged_write_back(struct staged_file *staged)
{
    if (staged->fd < 0 || staged->borrowed)
        return true;
    /* Each descriptor hears of a failed write once, and the one that syncs must still do so. */
    AUTO_CLOSE struct file other = {open(staged->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)};
    return other.fd < 0 || sync_file_range(other.fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) == 0;
}

bool staged_owns(const struct staged_file *staged, uint64_t offset, uint64_t *size)
{
    if (offset >= staged->limit)
        return true;
    uint64_t end = offset + min_u64(*size, staged->limit - offset);
    uint64_t block = offset / STAGED_BLOCK;
    uint64_t run_end = blocks_run_end(&staged->blocks, block, div_round_up(end, STAGED_BLOCK));
    *size = min_u64(end, run_end * STAGED_BLOCK) - offset;
    return blocks_has(&staged->blocks, block);
}

uint64_t staged_usage(const struct staged_file *staged)
{
    uint64_t usage = 0;
    if (staged->borrowed)
        return 0;
    for (uint64_t at = 0, part; staged->path && at < staged->size; at += part) {
        part = staged->size - at;
        if (staged_owns(staged, at, &part))
            usage += part;
    }
    return div_round_up(usage, STAGED_BLOCK) * STAGED_BLOCK;
}
