#include "support/tape.h"

#include <unistd.h>

#include "base/io.h"
#include "support/harness.h"
#include "support/seam.h"

void path_of_descriptor(PATH_OUT(path), int fd)
{
    int code = errno;
    char link[PATH_MAX];
    SUCCEEDS(path_format(link, "/proc/self/fd/%d", fd));
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    REQUIRE(length > 0);
    path[length] = '\0';
    errno = code;
}

static const char *keep_text(struct tape *tape, const char *text)
{
    const char *copy = arena_strdup(&tape->arena, text);
    SUCCEEDS(copy);
    return copy;
}

/* The newest, since the filesystem reuses numbers. */
static size_t find_inode(const struct tape *tape, const struct stat *status)
{
    for (size_t i = tape->inodes.count; i--;)
        if (tape->inodes.items[i].number == status->st_ino)
            return i;
    return SIZE_MAX;
}

static size_t inode_at(const struct tape *tape, const char *path)
{
    struct stat status;
    REQUIRE(lstat(path, &status) == 0);
    return find_inode(tape, &status);
}

static void add_inode(struct tape *tape, const char *path)
{
    struct stat status;
    char target[PATH_MAX] = "";
    REQUIRE(lstat(path, &status) == 0);
    REQUIRE(!S_ISLNK(status.st_mode) || readlink(path, target, sizeof target - 1) > 0);
    struct inode inode = {status.st_mode & S_IFMT, status.st_ino, 0, keep_text(tape, target)};
    SUCCEEDS(VEC_PUSH(&tape->inodes, inode));
}

static void add_event(struct tape *tape, struct event event)
{
    REQUIRE(event.inode < tape->inodes.count && event.named < tape->inodes.count);
    SUCCEEDS(VEC_PUSH(&tape->events, event));
}

/* Through a descriptor of its own, since the writer's may not allow reading. */
static const char *read_back(struct tape *tape, int fd, uint64_t offset, uint64_t length)
{
    char path[PATH_MAX], *bytes = arena_alloc(&tape->arena, length);
    AUTO_CLOSE struct file file = NO_FILE;
    /* Opening the file again would have to wait for the lease. */
    if (fcntl(fd, F_GETLEASE) == F_WRLCK) {
        SUCCEEDS(bytes && file_read((struct file){fd, "a leased file"}, bytes, length, offset));
        return bytes;
    }
    SUCCEEDS(bytes && path_format(path, "/proc/self/fd/%d", fd) &&
             file_open(&file, path, O_RDONLY, 0) && file_read(file, bytes, length, offset));
    return bytes;
}

void tape_note_change(struct tape *tape, int fd, uint64_t offset, uint64_t length)
{
    struct stat status;
    if (!tape)
        return;
    REQUIRE(fstat(fd, &status) == 0);
    struct event event = {EVENT_CHANGE,
                          find_inode(tape, &status),
                          .bytes = read_back(tape, fd, offset, length),
                          .offset = offset,
                          .length = length,
                          .size = (uint64_t)status.st_size,
                          .mtime = status.st_mtim};
    REQUIRE(event.inode != SIZE_MAX);
    event.resizes = tape->inodes.items[event.inode].size != event.size;
    tape->inodes.items[event.inode].size = event.size;
    add_event(tape, event);
}

static struct stat status_of_parent(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;
    path_folder(folder, path);
    REQUIRE(stat(folder, &status) == 0);
    return status;
}

void tape_note_names(struct tape *tape, const char *from, const char *to, bool created)
{
    if (!tape)
        return;
    if (created)
        add_inode(tape, to);
    struct stat folder = status_of_parent(to ? to : from);
    struct event event = {EVENT_NAMES,
                          find_inode(tape, &folder),
                          .mtime = folder.st_mtim,
                          .from = from ? keep_text(tape, path_name(from)) : NULL,
                          .to = to ? keep_text(tape, path_name(to)) : NULL,
                          .named = to ? inode_at(tape, to) : 0};
    /* A rename between folders would have to be safe in both, which is not modelled. */
    REQUIRE(!from || status_of_parent(from).st_ino == folder.st_ino);
    add_event(tape, event);
}

void tape_note_sync(struct tape *tape, int fd)
{
    char path[PATH_MAX], root[PATH_MAX];
    struct stat status;
    if (!tape)
        return;
    REQUIRE(fstat(fd, &status) == 0 && getcwd(root, sizeof root));
    path_of_descriptor(path, fd);
    const char *relative = str_eq(path, root) ? "." : path + strlen(root) + 1;
    add_event(tape, (struct event){EVENT_SYNC, find_inode(tape, &status),
                                   .synced_path = keep_text(tape, relative)});
}

static void note_existing(struct tape *tape, const char *folder)
{
    CLEANUP(listing_free) struct listing listing = {0};
    SUCCEEDS(io_list(folder, &listing));
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        struct stat status;
        REQUIRE(path_join(path, folder, *name) && lstat(path, &status) == 0);
        tape_note_names(tape, NULL, path, find_inode(tape, &status) == SIZE_MAX);
        if (S_ISDIR(status.st_mode))
            note_existing(tape, path);
        if (!S_ISREG(status.st_mode))
            continue;
        AUTO_CLOSE struct file file = NO_FILE;
        SUCCEEDS(file_open(&file, path, O_RDONLY, 0));
        tape_note_change(tape, file.fd, 0, (uint64_t)status.st_size);
    }
}

void tape_begin(struct tape *tape)
{
    *tape = (struct tape){.boot = seam.boot};
    add_inode(tape, ".");
    note_existing(tape, ".");
    tape->settled = tape->events.count;
}

void tape_branch(struct tape *tape, const struct tape *earlier, size_t count)
{
    *tape = (struct tape){.settled = earlier->settled, .boot = earlier->boot};
    VEC_EACH (inode, &earlier->inodes)
        SUCCEEDS(VEC_PUSH(&tape->inodes, *inode));
    for (size_t i = 0; i < count; i++)
        add_event(tape, earlier->events.items[i]);
}

void tape_free(struct tape *tape)
{
    free(tape->inodes.items);
    free(tape->events.items);
    arena_free(&tape->arena);
}
