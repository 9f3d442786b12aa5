#include "format/shard.h"

#include "base/clock.h"

/* The ctime does not count: chmod, a hard link and a rename change it, but not the model. */
bool same_size_and_mtime(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && time_from_spec(a->st_mtim) == time_from_spec(b->st_mtim);
}

bool shard_check_intact(const struct shard *shard)
{
    struct stat now;
    if (!file_stat(shard->file, &now))
        return false;
    if (!same_size_and_mtime(&now, &shard->status))
        return FAIL(EIO, "%s was changed by another program", shard->file.path);
    return true;
}

bool shard_read(const struct shard *shard, void *data, size_t size, uint64_t offset)
{
    bool read = file_read(shard->file, data, size, offset);
    /* The check comes afterwards, so that a change during the read is caught too. */
    return shard_check_intact(shard) && read;
}
