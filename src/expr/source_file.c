#include "expr/source_file.h"

#include <linux/magic.h>
#include <sys/statfs.h>

/*
 * A FUSE filesystem over a bucket makes a new request for each read that does not follow the last.
 * Threads read in any order, so there they share large blocks, which are fetched one at a time.
 */
#define BLOCK_SIZE (2 * MIB)
/* So small a read, such as a fingerprint's, says nothing about the next. */
#define LONE_READ (4 * KIB)

bool source_file_check(const struct source_file *file)
{
    struct stat now;
    if (!file_stat(file->file, &now))
        return false;
    if (!same_size_and_mtime(&now, &file->status))
        return FAIL(EIO, "%s was changed by another program", file->path);
    return true;
}

static struct cached_block *load_block(const void *context, uint64_t offset, uint64_t size)
{
    const struct source_file *self = context;
    offset -= offset % size;
    size = min_u64(size, expr_size(&self->expr) - offset);
    AUTO_BLOCK struct cached_block *block = block_new(offset, size, (size_t)size);
    return block && file_read(self->file, block->data, (size_t)size, offset) ? block_ref(block)
                                                                             : NULL;
}

static const struct block_kind block_kind = {BLOCK_SIZE, load_block, .is_of_file = true};

static bool read_by_blocks(const struct expr *expr, char *data, size_t size, uint64_t offset)
{
    for (size_t done = 0, part; done < size; done += part) {
        AUTO_BLOCK struct cached_block *block = cache_take(expr->blocks, offset + done);
        if (!block)
            return false;
        uint64_t inside = offset + done - block->first;
        part = bytes_within(block->count, inside, size - done);
        memcpy(data + done, (char *)block->data + inside, part);
        if (atomic_fetch_add(&block->served, part) + part >= block->count)
            block->is_spent = true;
    }
    return true;
}

static bool read_file(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct source_file *self = (const struct source_file *)expr;
    bool read = self->is_on_fuse && size > LONE_READ ? read_by_blocks(expr, data, size, offset)
                                                     : file_read(self->file, data, size, offset);
    /* The check comes afterwards, so that a change during the read is caught too. */
    return source_file_check(self) && read;
}

static bool locate_file(const struct expr *expr, uint64_t offset, struct span *span)
{
    span->file = ((const struct source_file *)expr)->file;
    return true;
}

static void close_file(struct expr *expr)
{
    file_close(&((struct source_file *)expr)->file);
}

static const struct expr_kind source_file_kind = {"source file", read_file, locate_file,
                                                  .destroy = close_file, .blocks = &block_kind};

struct source_file *source_file_open(const char *path)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct stat status;
    size_t length = strlen(path);
    if (!file_open_regular(&file, path, &status))
        return NULL;
    struct source_file *self = (struct source_file *)expr_new((struct expr_recipe){
        &source_file_kind, sizeof *self + length + 1, (uint64_t)status.st_size});
    if (!self)
        return NULL;
    self->file = (struct file){file.fd, memcpy(self->path, path, length + 1)};
    self->status = status;
    struct statfs filesystem;
    self->is_on_fuse = fstatfs(file.fd, &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC;
    file.fd = -1;
    return self;
}

const struct source_file *expr_as_source_file(const struct expr *expr)
{
    return expr && expr->kind == &source_file_kind ? (const struct source_file *)expr : NULL;
}

bool span_check(const struct span *span)
{
    const struct source_file *file = expr_as_source_file(span->origin);
    return !file || source_file_check(file);
}
