/* Whole reads and writes, and steps on paths, whose errors name the file. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/path.h"

/* An open file, and the name to blame when it fails. */
struct file {
    int fd;
    const char *path;
};
#define NO_FILE ((struct file){-1, NULL})

/* `path` must outlive the file. */
MUST_CHECK bool file_open(struct file *file, const char *path, int flags, mode_t mode);
/* For reading. Refuses pipes and devices, without blocking on them. */
MUST_CHECK bool file_open_regular(struct file *file, const char *path, struct stat *status);
void file_close(struct file *file);
#define AUTO_CLOSE CLEANUP(file_close)

MUST_CHECK bool file_stat(struct file file, struct stat *status);
/* The ctime does not count: chmod, a hard link and a rename change it, but not the bytes. */
bool same_size_and_mtime(const struct stat *a, const struct stat *b);
/* Fails if the file ends early. */
MUST_CHECK bool file_read(struct file file, void *data, size_t size, uint64_t offset);
/* Stops at the end of the file. */
MUST_CHECK bool file_read_some(struct file file, void *data, size_t size, uint64_t offset,
                               size_t *got);
MUST_CHECK bool file_write(struct file file, const void *data, size_t size, uint64_t offset);
MUST_CHECK bool file_resize(struct file file, uint64_t size);
/* For a new file that is then written in order. Storage that cannot resize one leaves it empty. */
MUST_CHECK bool file_presize(struct file file, uint64_t size);
MUST_CHECK bool file_sync(struct file file);

/* Appends the whole file to `text`, unless it is longer than `limit`. */
MUST_CHECK bool io_slurp(const char *path, uint64_t limit, struct buf *text);
/* The same for one that is open and has that size. */
MUST_CHECK bool file_slurp(struct file file, uint64_t size, uint64_t limit, struct buf *text);

/* Creates a file with these bytes, and syncs it. The caller syncs its folder. */
MUST_CHECK bool io_write_new(const char *path, mode_t mode, const void *data, size_t size);

MUST_CHECK bool io_sync_folder(const char *folder);
MUST_CHECK bool io_sync_parent(const char *path);
/* A folder that is already there is fine. */
MUST_CHECK bool io_make_folder(const char *path, mode_t mode);
MUST_CHECK bool io_rename(const char *from, const char *to);
/* Fails with EEXIST rather than replace `to`. */
MUST_CHECK bool io_rename_new(const char *from, const char *to);
/* A file or an empty folder. One that is already gone is fine. */
MUST_CHECK bool io_remove(const char *path);
/* A file, or a folder with all that is in it. Follows no symlink. */
MUST_CHECK bool io_remove_tree(const char *path);

/* The names in a folder, sorted. */
struct listing {
    string_list names;
    struct arena arena;
};
MUST_CHECK bool io_list(const char *folder, struct listing *listing);
bool listing_has(const struct listing *listing, const char *name);
void listing_free(struct listing *listing);
