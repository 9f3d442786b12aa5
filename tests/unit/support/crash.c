#include "support/crash.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/hash.h"
#include "support/harness.h"
#include "support/seam.h"

enum { SECTOR = 512, EVENTS_MAX = 1024 };

struct name {
    size_t folder, inode;
    const char *text;
};

struct survivor {
    struct buf bytes;
    struct timespec mtime;
    const char *first_path;
};

struct disk {
    struct survivor *inodes;
    size_t inode_count;
    VEC(struct name) names;
    struct arena arena;
};

static size_t find_unsafe(const struct tape *tape, size_t step, bool unsafe[EVENTS_MAX])
{
    bool synced[EVENTS_MAX] = {0};
    size_t count = 0;
    REQUIRE(step <= tape->events.count && max_u64(step, tape->inodes.count) <= EVENTS_MAX);
    for (size_t i = step; i--;) {
        const struct event *event = &tape->events.items[i];
        synced[event->inode] |= event->kind == EVENT_SYNC && !event->skipped;
        unsafe[i] = i >= tape->settled && event->kind != EVENT_SYNC && !synced[event->inode];
        count += unsafe[i];
    }
    return count;
}

size_t count_unsafe_events(const struct tape *tape, size_t step)
{
    bool unsafe[EVENTS_MAX];
    return find_unsafe(tape, step, unsafe);
}

static bool survives(struct crash crash, size_t position, uint64_t *random)
{
    switch (crash.loss) {
    case DROP_ALL:
        return false;
    case DROP_ONE:
        return position != crash.choice;
    case KEEP_ONE:
        return position == crash.choice;
    case DROP_SOME:
        return random_below(random, 3);
    default:
        return true;
    }
}

static void resize(struct buf *bytes, uint64_t size)
{
    if (size > bytes->length)
        buf_fill(bytes, '\0', size - bytes->length);
    else
        buf_truncate(bytes, size);
    SUCCEEDS(buf_ok(bytes));
}

/* With `tearing`, the new size arrives but some sectors may not. */
static void apply_change(struct survivor *file, const struct event *event, uint64_t *tearing)
{
    uint64_t end = event->offset + event->length;
    file->mtime = event->mtime;
    if (event->resizes && !event->length)
        resize(&file->bytes, event->size);
    if (end > file->bytes.length)
        resize(&file->bytes, end);
    for (uint64_t at = event->offset, part; at < end; at += part) {
        part = tearing ? min_u64(end - at, SECTOR - at % SECTOR) : end - at;
        if (!tearing || random_below(tearing, 4))
            memcpy(file->bytes.data + at, event->bytes + (at - event->offset), part);
    }
}

static void remove_name(struct disk *disk, size_t folder, const char *text)
{
    for (size_t i = 0; text && i < disk->names.count; i++)
        if (disk->names.items[i].folder == folder && str_eq(disk->names.items[i].text, text))
            disk->names.items[i] = disk->names.items[--disk->names.count];
}

static void apply_names(struct disk *disk, const struct event *event)
{
    disk->inodes[event->inode].mtime = event->mtime;
    remove_name(disk, event->inode, event->from);
    remove_name(disk, event->inode, event->to);
    if (event->to)
        SUCCEEDS(VEC_PUSH(&disk->names, (struct name){event->inode, event->named, event->to}));
}

static struct disk play_back(const struct tape *tape, struct crash crash)
{
    bool unsafe[EVENTS_MAX];
    struct disk disk = {mem_zeroed(tape->inodes.count, sizeof *disk.inodes), tape->inodes.count};
    uint64_t random = crash.choice * EVENTS_MAX + crash.step;
    SUCCEEDS(disk.inodes);
    find_unsafe(tape, crash.step, unsafe);
    for (size_t i = 0, position = 0; i < crash.step; i++) {
        const struct event *event = &tape->events.items[i];
        if (unsafe[i] && !survives(crash, position++, &random))
            continue;
        if (event->kind == EVENT_NAMES)
            apply_names(&disk, event);
        else if (event->kind == EVENT_CHANGE)
            apply_change(&disk.inodes[event->inode], event,
                         unsafe[i] && crash.loss == DROP_SOME ? &random : NULL);
    }
    return disk;
}

static void disk_free(struct disk *disk)
{
    for (size_t i = 0; i < disk->inode_count; i++)
        buf_free(&disk->inodes[i].bytes);
    free(disk->inodes);
    free(disk->names.items);
    arena_free(&disk->arena);
}

static uint64_t digest_of(const struct disk *disk, size_t inode, uint64_t seed)
{
    const struct buf *bytes = &disk->inodes[inode].bytes;
    uint64_t digest = hash_bytes(bytes->length ? bytes->data : "", bytes->length, seed);
    VEC_EACH (name, &disk->names)
        if (name->folder == inode)
            digest += digest_of(disk, name->inode, hash_string(name->text, seed));
    return digest;
}

uint64_t crash_digest(const struct tape *tape, struct crash crash)
{
    CLEANUP(disk_free) struct disk disk = play_back(tape, crash);
    return digest_of(&disk, 0, crash.loss == KILLED);
}

static void create(const char *path, struct inode *inode, struct survivor *survivor)
{
    struct stat status;
    if (S_ISDIR(inode->type)) {
        REQUIRE(mkdir(path, 0700) == 0);
    } else if (S_ISLNK(inode->type)) {
        REQUIRE(symlink(inode->target, path) == 0);
    } else if (survivor->first_path) {
        REQUIRE(link(survivor->first_path, path) == 0);
    } else {
        write_file(path, survivor->bytes.data, survivor->bytes.length);
    }
    REQUIRE(lstat(path, &status) == 0);
    survivor->first_path = path;
    inode->number = status.st_ino;
    inode->size = survivor->bytes.length;
}

static void fill_folder(struct tape *tape, struct disk *disk, size_t folder, const char *at)
{
    VEC_EACH (name, &disk->names) {
        if (name->folder != folder)
            continue;
        const char *path = arena_printf(&disk->arena, "%s/%s", at, name->text);
        SUCCEEDS(path);
        create(path, &tape->inodes.items[name->inode], &disk->inodes[name->inode]);
        fill_folder(tape, disk, name->inode, path);
        const struct timespec times[] = {{0}, disk->inodes[name->inode].mtime};
        REQUIRE(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0);
    }
}

void crash_restore(struct tape *tape, struct crash crash)
{
    CLEANUP(disk_free) struct disk disk = play_back(tape, crash);
    empty_folder();
    for (size_t i = 1; i < tape->inodes.count; i++)
        tape->inodes.items[i].number = 0;
    fill_folder(tape, &disk, 0, ".");
    seam.boot = tape->boot + (crash.loss != KILLED);
}
