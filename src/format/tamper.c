#include "format/tamper.h"

#include <sys/statfs.h>

#include "base/attributes.h"
#include "base/byte_order.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/sys.h"
#include "expr/strided.h"
#include "format/component.h"
#include "format/shard.h"

enum { FUSE_MAGIC = 0x65735546 };

/* A FUSE filesystem such as rclone can give one file two inode numbers in turn. */
static bool is_renumbered(const char *path, const struct stat *now, const struct stat *then)
{
    struct statfs filesystem;
    return time_from_spec(now->st_ctim) == time_from_spec(then->st_ctim) &&
           statfs(path, &filesystem) == 0 && filesystem.f_type == FUSE_MAGIC;
}

enum scrutiny { NOT_REPLACED, NOT_CHANGED };

static bool check_name(const char *path, const struct stat *then, enum scrutiny scrutiny)
{
    struct stat now;
    if (sys_stat(path, &now) != 0)
        return errno == ENOENT ? FAIL(ESTALE, "%s was removed by another program", path)
                               : FAIL_ERRNO("cannot examine %s", path);
    if (now.st_dev != then->st_dev ||
        (now.st_ino != then->st_ino && !is_renumbered(path, &now, then)))
        return FAIL(ESTALE, "%s was replaced by another program", path);
    return scrutiny == NOT_REPLACED || same_size_and_mtime(&now, then) ||
           FAIL(ESTALE, "%s was changed by another program", path);
}

/* Stages store the result, so this hashes little-endian bytes and must never change. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    unsigned char bytes[8];
    store_little_endian(bytes, sizeof bytes, value);
    return hash_bytes(bytes, sizeof bytes, hash);
}

static bool read_mark(const struct shard *shard, struct change_mark *mark)
{
    struct stat now;
    uint64_t xattrs;
    if (!file_stat(shard->file, &now) || !digest_xattrs(shard->file, &xattrs))
        return false;
    mark->ctime = time_from_spec(now.st_ctim);
    mark->attributes =
        mix(mix(mix(mix(xattrs, now.st_mode), now.st_uid), now.st_gid), now.st_nlink);
    return true;
}

bool source_mark_unchanged(struct source *source)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !read_mark(shard, &shard->mark))
            return false;
    return true;
}

/* `cp -p` and `rsync --inplace -t` can put the mtime back, but not the ctime. */
static bool check_mark(const struct shard *shard)
{
    struct change_mark now;
    if (!read_mark(shard, &now))
        return false;
    if (now.ctime != shard->mark.ctime && now.attributes == shard->mark.attributes)
        return FAIL(ESTALE, "%s was changed by another program, going by its ctime",
                    shard->file.path);
    return true;
}

static bool check_names(const struct source *source, enum scrutiny scrutiny)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !check_name(shard->file.path, &shard->status, scrutiny))
            return false;
    for (size_t i = 0; i < component_count(source); i++) {
        const struct source *model = component_at(source, i).source;
        /* An index that was made up from the shards has no file. */
        bool has_index = model->index && model->index_origin != INDEX_MISSING;
        if (has_index && !check_name(model->path, &model->index_status, scrutiny))
            return false;
    }
    return true;
}

bool source_check_current(const struct source *source)
{
    return check_names(source, NOT_REPLACED);
}

bool source_check_in_place(const struct source *source)
{
    if (!check_names(source, NOT_CHANGED))
        return false;
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !check_mark(shard))
            return false;
    return true;
}

/* Samples tell apart two fine-tunes of one model whose times were reset, as in an image. */
static bool mix_shard(const struct shard *shard, bool with_times, uint64_t *hash)
{
    enum { SAMPLES = 8 };
    char sample[4096];
    uint64_t size = (uint64_t)shard->status.st_size;
    *hash = mix(mix(*hash, size), with_times ? (uint64_t)time_from_spec(shard->status.st_mtim) : 0);
    for (uint64_t i = 0; i < SAMPLES && i * sizeof sample < size; i++) {
        uint64_t offset = i * max_u64(size / SAMPLES, sizeof sample);
        size_t length = bytes_within(size, offset, sizeof sample);
        if (!shard_read(shard, sample, length, offset))
            return false;
        *hash = hash_bytes(sample, length, *hash);
    }
    return true;
}

/* Under two keys of one checkpoint, the same names and ranges can be different views and ties. */
static uint64_t mix_views(const struct source *source, uint64_t hash)
{
    VEC_EACH (tensor, &source->model.tensors) {
        if (tensor->late)
            continue;
        hash = hash_string(tensor->spec.dtype->name, hash);
        for (size_t i = 0; i < tensor->spec.rank; i++)
            hash = mix(hash, tensor->spec.shape[i]);
        const struct strided *view = expr_as_strided(tensor->expr);
        for (size_t i = 0; view && i < view->rank; i++)
            hash = mix(mix(hash, view->axes[i].stride), view->changes);
    }
    VEC_EACH (pair, &source->model.metadata.pairs)
        hash = hash_string(pair->value, hash_string(pair->key, hash));
    return hash;
}

bool source_fingerprint(const struct source *source, bool with_times, uint64_t *fingerprint)
{
    uint64_t hash = 0;
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !shard->late && !mix_shard(shard, with_times, &hash))
            return false;
    VEC_EACH (tensor, &source->model.tensors)
        if (!tensor->late)
            hash = mix(mix(hash_string(tensor->name, hash), tensor->offset), tensor->size);
    if (source->container->has_views)
        hash = mix_views(source, hash);
    /* F16 and BF16 have one size, and a config can change what the same files stand for. */
    VEC_EACH (tensor, &source->model.tensors)
        if (tensor->recipe)
            hash = hash_string(tensor->recipe, hash);
    *fingerprint = hash;
    return true;
}
