#include "base/io.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sys.h"

bool file_open(struct file *file, const char *path, int flags, mode_t mode)
{
    *file = (struct file){sys_open(path, flags, mode), path};
    return file->fd >= 0 || FAIL_ERRNO("cannot %s %s", flags & O_CREAT ? "create" : "open", path);
}

bool file_open_regular(struct file *file, const char *path, struct stat *status)
{
    bool opened = file_open(file, path, O_RDONLY | O_NONBLOCK, 0);
    /* Someone has a lease on it, as a commit in place does, and that is worth waiting for. */
    if (!opened && last_error()->code == EWOULDBLOCK)
        opened = file_open(file, path, O_RDONLY, 0);
    if (!opened)
        return false;
    if (file_stat(*file, status)) {
        if (S_ISREG(status->st_mode))
            return true;
        error_set(EINVAL, "%s is not a regular file", path);
    }
    file_close(file);
    return false;
}

void file_close(struct file *file)
{
    /* Writers learn of failures from file_sync(), which they call first. */
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

bool file_stat(struct file file, struct stat *status)
{
    return sys_fstat(file.fd, status) == 0 || FAIL_ERRNO("cannot examine %s", file.path);
}

bool same_size_and_mtime(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && time_from_spec(a->st_mtim) == time_from_spec(b->st_mtim);
}

bool file_read_some(struct file file, void *data, size_t size, uint64_t offset, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t count = sys_pread(file.fd, (char *)data + *got, size - *got, offset + *got);
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return FAIL_ERRNO("cannot read %s", file.path);
    }
    return true;
}

bool file_read(struct file file, void *data, size_t size, uint64_t offset)
{
    size_t got;
    if (!file_read_some(file, data, size, offset, &got))
        return false;
    return got == size || FAIL(EIO, "%s ends before byte %" PRIu64, file.path, offset + size);
}

bool file_write(struct file file, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = sys_pwrite(file.fd, (const char *)data + done, size - done, offset + done);
        if (count == 0)
            errno = ENOSPC;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return FAIL_ERRNO("cannot write %s", file.path);
    }
    return true;
}

static bool is_unsupported(int code)
{
    return code == ENOSYS || code == ENOTSUP;
}

bool file_resize(struct file file, uint64_t size)
{
    if (sys_ftruncate(file.fd, size) == 0)
        return true;
    error_set_errno("cannot resize %s", file.path);
    if (is_unsupported(last_error()->code))
        error_append("this storage cannot hold staged edits, so add -o stage=DIR on a local disk");
    return false;
}

bool file_presize(struct file file, uint64_t size)
{
    if (sys_ftruncate(file.fd, size) == 0)
        return true;
    /* FAT and some object stores answer EPERM. Whatever else is wrong shows in the writes. */
    if (is_unsupported(errno) || errno == EPERM)
        return true;
    return FAIL_ERRNO("cannot resize %s", file.path);
}

bool file_sync(struct file file)
{
    return sys_fsync(file.fd) == 0 || FAIL_ERRNO("cannot sync %s", file.path);
}

bool file_slurp(struct file file, uint64_t size, uint64_t limit, struct buf *text)
{
    if (size > limit)
        return FAIL(EFBIG, "%s has %" PRIu64 " bytes, over the limit of %" PRIu64, file.path, size,
                    limit);
    size_t start = text->length;
    buf_fill(text, '\0', (size_t)size);
    return buf_ok(text) && file_read(file, text->data + start, (size_t)size, 0);
}

bool io_slurp(const char *path, uint64_t limit, struct buf *text)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct stat status;
    return file_open_regular(&file, path, &status) &&
           file_slurp(file, (uint64_t)status.st_size, limit, text);
}

bool io_write_new(const char *path, mode_t mode, const void *data, size_t size)
{
    AUTO_CLOSE struct file file = NO_FILE;
    return file_open(&file, path, O_WRONLY | O_CREAT | O_EXCL, mode) &&
           file_write(file, data, size, 0) && file_sync(file);
}

bool io_sync_folder(const char *folder)
{
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, folder, O_RDONLY | O_DIRECTORY, 0))
        return false;
    /* Some network filesystems cannot sync a folder; their server orders its changes. */
    return file_sync(file) || last_error()->code == EINVAL || last_error()->code == ENOTSUP;
}

bool io_sync_parent(const char *path)
{
    char folder[PATH_MAX];
    path_folder(folder, path);
    return io_sync_folder(folder);
}

bool io_make_folder(const char *path, mode_t mode)
{
    if (sys_mkdir(path, mode) == 0 || (errno == EEXIST && path_is_folder(path)))
        return true;
    error_set_errno("cannot create %s", path);
    if (last_error()->code == ENOENT)
        error_append("create the folder above it first");
    return false;
}

bool io_rename(const char *from, const char *to)
{
    if (sys_rename(from, to, 0) == 0)
        return true;
    error_set_errno("cannot put %s in place", to);
    if (is_unsupported(last_error()->code))
        error_append("this storage cannot rename, so save to a local disk with -o output=PATH, and "
                     "copy the result");
    return false;
}

bool io_rename_new(const char *from, const char *to)
{
    if (sys_rename(from, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL && errno != ENOSYS && errno != ENOTSUP)
        return FAIL_ERRNO("cannot create %s", to);
    /* NFS and many FUSE filesystems lack the flag, which leaves a moment between look and leap. */
    return path_exists(to) ? FAIL(EEXIST, "cannot create %s: it exists", to) : io_rename(from, to);
}

bool io_remove(const char *path)
{
    return sys_remove(path) == 0 || errno == ENOENT || FAIL_ERRNO("cannot remove %s", path);
}

bool io_remove_tree(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        CLEANUP(listing_free) struct listing listing = {0};
        char child[PATH_MAX];
        if (!io_list(path, &listing))
            return false;
        VEC_EACH (name, &listing.names)
            if (!path_join(child, path, *name) || !io_remove_tree(child))
                return false;
    }
    return io_remove(path);
}

static bool read_names(DIR *stream, const char *folder, struct listing *listing)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return !errno || FAIL_ERRNO("cannot list %s", folder);
        if (str_eq(entry->d_name, ".") || str_eq(entry->d_name, ".."))
            continue;
        const char *name = arena_strdup(&listing->arena, entry->d_name);
        if (!name || !VEC_PUSH(&listing->names, name))
            return false;
    }
}

bool io_list(const char *folder, struct listing *listing)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return FAIL_ERRNO("cannot list %s", folder);
    bool listed = read_names(stream, folder, listing);
    closedir(stream);
    VEC_SORT(&listing->names, compare_strings);
    return listed;
}

bool listing_has(const struct listing *listing, const char *name)
{
    const string_list *names = &listing->names;
    return names->count &&
           bsearch(&name, names->items, names->count, sizeof *names->items, compare_strings);
}

void listing_free(struct listing *listing)
{
    free(listing->names.items);
    arena_free(&listing->arena);
    *listing = (struct listing){0};
}
