#include "expr/borrowed.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/sys.h"
#include "format/shard.h"

/* What the file was when it was borrowed. Its size and mtime are the layer's. */
struct loan {
    uint64_t samples;
    _Atomic uint64_t sampled_state; /* the file's identity and ctime when they last agreed */
    char original[];
};

static bool hash_samples(struct file file, uint64_t size, uint64_t *hash)
{
    enum { SAMPLES = 64 };
    char sample[1024];
    *hash = 0;
    for (uint64_t i = 0; i < SAMPLES && i * sizeof sample < size; i++) {
        uint64_t offset = i * max_u64(size / SAMPLES, sizeof sample);
        size_t length = bytes_within(size, offset, sizeof sample);
        if (!file_read(file, sample, length, offset))
            return false;
        *hash = hash_bytes(sample, length, *hash);
    }
    return true;
}

static bool fail_as_changed(const struct loan *loan)
{
    return FAIL(EIO, "%s has been changed since it was merged in", loan->original);
}

/* A moved ctime proves nothing, as each link moves it, but it is a reason to look closer. */
static bool check_unchanged(const struct layer *layer, struct file file)
{
    struct loan *loan = layer->loan;
    struct stat now;
    if (!file_stat(file, &now))
        return false;
    if ((uint64_t)now.st_size != layer->size || time_from_spec(now.st_mtim) != layer->mtime)
        return fail_as_changed(loan);
    uint64_t parts[] = {now.st_dev, now.st_ino, (uint64_t)time_from_spec(now.st_ctim)};
    uint64_t state = hash_bytes(parts, sizeof parts, 0), samples;
    if (state == loan->sampled_state)
        return true;
    if (!hash_samples(file, layer->size, &samples))
        return false;
    if (samples != loan->samples)
        return fail_as_changed(loan);
    loan->sampled_state = state;
    return true;
}

/* The layer is held. With a size of 0, this only checks. */
static bool read_checked(struct layer *layer, void *data, size_t size, uint64_t offset)
{
    AUTO_CLOSE struct file original = NO_FILE;
    struct file file;
    struct stat ignored;
    bool opened = layer->path ? layer_file(layer, &file)
                              : file_open_regular(&original, layer->loan->original, &ignored);
    if (!opened) {
        last_error()->code = EIO;
        return FAIL_IN("%s was merged in, and is out of reach", layer->loan->original);
    }
    if (!layer->path)
        file = original;
    bool read = !size || file_read(file, data, size, offset);
    /* The check comes afterwards, so that a change during the read is caught too. */
    return check_unchanged(layer, file) && read;
}

static bool read_borrowed(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    return read_checked(bytes->layer, data, size, offset);
}

bool bytes_check_borrowed(const struct bytes *bytes)
{
    for (size_t i = 0; bytes && i < bytes->layer_count; i++) {
        struct layer *layer = bytes->layers[i];
        if (!layer->loan)
            continue;
        layer_hold(layer);
        bool is_intact = read_checked(layer, NULL, 0, 0);
        layer_release(layer);
        if (is_intact)
            continue;
        if (last_error()->code != ENOMEM)
            last_error()->code = EINVAL;
        return FAIL_HINT("put it back as it was, or take the merge back with `stfs undo`");
    }
    return true;
}

static struct bytes *bytes_of_loan(struct layer *layer, const char *original, uint64_t samples)
{
    if (!layer->loan) {
        size_t size = strlen(original) + 1;
        if (!(layer->loan = mem_zeroed(1, sizeof *layer->loan + size)))
            return NULL;
        layer->loan->samples = samples;
        memcpy(layer->loan->original, original, size);
    }
    return bytes_new((struct bytes_recipe){&borrowed_kind, sizeof(struct bytes), .layer = layer});
}

static void describe_borrowed(const struct bytes *bytes, struct buf *record)
{
    record_word(record, bytes->layer->loan->original);
    record_number(record, bytes->layer->loan->samples);
}

static struct bytes *restore_borrowed(const struct stored_bytes *stored)
{
    const char *original = record_next_word(stored->words);
    if (!stored->layer || !stored->layer->borrowed || stored->input_count) {
        error_set(EINVAL, "a malformed borrowed file");
        return NULL;
    }
    return bytes_of_loan(stored->layer, original, record_next_number(stored->words));
}

const struct bytes_kind borrowed_kind = {"borrowed", read_borrowed, NULL, describe_borrowed,
                                         restore_borrowed};

static bool try_clone(const struct shard *shard, const char *path)
{
    AUTO_CLOSE struct file clone = NO_FILE;
    if (!file_open(&clone, path, O_WRONLY | O_CREAT | O_EXCL, 0600))
        return false;
    /* A length of 0 reaches to the end of the file. */
    if (sys_clone_range(shard->file.fd, 0, clone.fd, 0, 0) == 0 &&
        sys_set_mtime(clone.fd, shard->status.st_mtim) == 0)
        return true;
    sys_remove(path);
    return false;
}

/* Leaves the layer without a file if the filesystem can neither clone nor link this one. */
static bool keep_in_stage(struct layer *layer, const struct shard *shard, bool may_link)
{
    struct stage *stage = layer->store->stage;
    char path[PATH_MAX], real[PATH_MAX];
    if (!stage_create(stage) || !stage_borrowed_path(stage, layer->id, path) || !io_remove(path))
        return false;
    if (!path_real(real, shard->file.path))
        return false;
    stage->names_synced = false;
    if (!try_clone(shard, path) && !(may_link && sys_link(real, path) == 0))
        return true;
    layer->synced = false;
    if ((layer->path = mem_strdup(path)))
        return true;
    sys_remove(path);
    return false;
}

struct bytes *bytes_borrow(struct layer_store *store, const struct shard *shard, bool may_link)
{
    uint64_t size = (uint64_t)shard->status.st_size, samples;
    if (!hash_samples(shard->file, size, &samples) || !shard_check_intact(shard))
        return NULL;
    struct layer *layer = layer_new(store, ++store->last_id, size, 0);
    if (!layer)
        return NULL;
    layer->borrowed = true;
    layer->sealed = true;
    layer->mtime = time_from_spec(shard->status.st_mtim);
    AUTO_BYTES struct bytes *bytes = NULL;
    if (keep_in_stage(layer, shard, may_link))
        bytes = bytes_of_loan(layer, shard->file.path, samples);
    layer_unref(layer);
    /* The name may have led to another file by the time that it was linked. */
    return bytes && bytes_check_borrowed(bytes) ? bytes_ref(bytes) : NULL;
}

bool borrowed_is_kept(const struct bytes *borrowed)
{
    return borrowed->layer->path;
}

const char *borrowed_in_place(const struct layer *layer)
{
    return layer->loan && !layer->path ? layer->loan->original : NULL;
}
