#include "expr/source_file.h"

bool source_file_check(const struct source_file *file)
{
    struct stat now;
    if (!file_stat(file->file, &now))
        return false;
    if (!same_size_and_mtime(&now, &file->status))
        return FAIL(EIO, "%s was changed by another program", file->path);
    return true;
}

static bool read_file(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct source_file *self = (const struct source_file *)expr;
    bool read = file_read(self->file, data, size, offset);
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
                                                  .destroy = close_file};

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
