#include "format/tamper.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/attributes.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/sys.h"
#include "format/component.h"

/* A FUSE filesystem such as rclone can give one file two inode numbers in turn. */
static bool is_renumbered(const char *path, const struct stat *now, const struct stat *then)
{
    struct statfs filesystem;
    return time_from_spec(now->st_ctim) == time_from_spec(then->st_ctim) &&
           statfs(path, &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC;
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

static bool read_mark(const struct shard *shard, struct change_mark *mark)
{
    struct stat now;
    uint64_t xattrs;
    if (!file_stat(shard->file, &now) || !digest_xattrs(shard->file, &xattrs))
        return false;
    mark->ctime = time_from_spec(now.st_ctim);
    uint64_t attributes[] = {now.st_mode, now.st_uid, now.st_gid, now.st_nlink};
    mark->attributes = hash_bytes(attributes, sizeof attributes, xattrs);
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
