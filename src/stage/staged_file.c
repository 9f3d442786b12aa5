#include "stage/staged_file.h"

#include <assert.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sys.h"

/* Keeps a last release, which closes the data file, apart from a first hold. */
static pthread_mutex_t holders_lock = PTHREAD_MUTEX_INITIALIZER;

struct layer *layer_new(struct layer_store *store, uint64_t id, uint64_t size, uint64_t limit)
{
    assert(limit <= size);
    struct layer *layer = mem_alloc(sizeof *layer);
    if (!layer)
        return NULL;
    *layer = (struct layer){.references = 1,
                            .store = store,
                            .id = id,
                            /* A steady stream of reads must not keep a write waiting for ever. */
                            .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                            .size = size,
                            .limit = limit,
                            .staged.count = div_round_up(limit, STAGED_BLOCK),
                            .fd = -1,
                            .mtime = clock_now(),
                            .synced = true,
                            .journal.gaps = store->gaps};
    return layer;
}

struct layer *layer_ref(struct layer *layer)
{
    atomic_fetch_add(&layer->references, 1);
    return layer;
}

void layer_unref(struct layer *layer)
{
    if (!layer || atomic_fetch_sub(&layer->references, 1) > 1)
        return;
    assert(!layer->placed);
    struct file file = {layer->fd, NULL};
    file_close(&file);
    /* A failure only leaves the file for the next sweep. */
    if (layer->path && !layer->dropped && !layer->journal.stamp)
        sys_remove(layer->path);
    pthread_rwlock_destroy(&layer->lock);
    blocks_free(&layer->staged);
    free(layer->journal.new_runs.items);
    free(layer->path);
    free(layer->loan);
    free(layer);
}

void layer_hold(struct layer *layer)
{
    pthread_mutex_lock(&holders_lock);
    layer->holders++;
    pthread_mutex_unlock(&holders_lock);
}

void layer_release(struct layer *layer)
{
    struct file file = NO_FILE;
    pthread_mutex_lock(&holders_lock);
    assert(layer->holders > 0);
    if (--layer->holders == 0 && !(layer->pins && layer->dropped))
        file.fd = atomic_exchange(&layer->fd, -1);
    pthread_mutex_unlock(&holders_lock);
    file_close(&file);
}

void layer_pin(struct layer *layer)
{
    layer->pins++;
}

void layer_unpin(struct layer *layer)
{
    layer_hold(layer);
    layer->pins--;
    layer_release(layer);
}

bool layer_create_file(struct layer *layer)
{
    assert(layer->holders > 0 && !layer->borrowed);
    if (layer->path)
        return true;
    struct stage *stage = layer->store->stage;
    char path[PATH_MAX];
    AUTO_CLOSE struct file file = NO_FILE;
    if (!stage_create(stage) || !stage_data_path(stage, layer->id, path))
        return false;
    if (!file_open(&file, path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600))
        return false;
    stage->names_synced = false;
    char *copy = file_resize(file, layer->size) ? mem_strdup(path) : NULL;
    if (!copy || layer->dropped)
        sys_remove(path);
    if (!copy)
        return false;
    pthread_rwlock_wrlock(&layer->lock);
    layer->path = copy;
    layer->fd = file.fd;
    pthread_rwlock_unlock(&layer->lock);
    file.fd = -1;
    return true;
}

bool layer_is_shared(const struct layer *layer)
{
    struct stat status;
    return layer->path && lstat(layer->path, &status) == 0 && status.st_nlink > 1;
}

static bool open_data_file(const struct layer *layer, struct file *file)
{
    bool may_write = !layer->sealed && !layer->store->stage->read_only;
    if (file_open(file, layer->path, (may_write ? O_RDWR : O_RDONLY) | O_NOFOLLOW, 0))
        return true;
    /* The disk may have gone read-only under the mount, and the edits must still get out. */
    if (may_write && last_error()->code == EROFS)
        return file_open(file, layer->path, O_RDONLY | O_NOFOLLOW, 0);
    return false;
}

bool layer_file(struct layer *layer, struct file *file)
{
    assert(layer->holders > 0);
    *file = (struct file){layer->fd, layer->path};
    if (layer->lost)
        return FAIL(EIO, "the staged bytes of this file are lost");
    if (file->fd >= 0 || !layer->path)
        return true;
    if (layer->dropped || !open_data_file(layer, file)) {
        if (layer->dropped)
            return FAIL(ESTALE, "the file has been replaced");
        last_error()->code = EIO;
        return false;
    }
    /* Several readers can get here at once. */
    int first = -1;
    if (!atomic_compare_exchange_strong(&layer->fd, &first, file->fd)) {
        close(file->fd);
        file->fd = first;
    }
    return true;
}

bool layer_owns(const struct layer *layer, uint64_t offset, uint64_t *size)
{
    if (offset >= layer->limit)
        return true;
    uint64_t end = offset + min_u64(*size, layer->limit - offset);
    uint64_t block = offset / STAGED_BLOCK;
    uint64_t run_end = blocks_run_end(&layer->staged, block, div_round_up(end, STAGED_BLOCK));
    *size = min_u64(end, run_end * STAGED_BLOCK) - offset;
    return blocks_has(&layer->staged, block);
}

uint64_t layer_usage(const struct layer *layer)
{
    uint64_t usage = 0;
    if (layer->borrowed)
        return 0;
    for (uint64_t at = 0, part; layer->path && at < layer->size; at += part) {
        part = layer->size - at;
        if (layer_owns(layer, at, &part))
            usage += part;
    }
    return div_round_up(usage, STAGED_BLOCK) * STAGED_BLOCK;
}
