#include "base/copy.h"

#include <sys/statfs.h>
#include <unistd.h>

#include "base/access.h"
#include "base/attributes.h"
#include "base/report.h"
#include "base/sys.h"

#define KERNEL_CHUNK (16 * MIB)
#define BUFFER_SIZE MIB
/* What lies further behind a write is on disk by then, and its pages can be used again. */
#define CACHED_BEHIND (256 * MIB)
/* Below this, looking for holes and clones costs more than it saves. */
#define SMALL_RANGE (64 * KIB)

struct copy {
    struct file from, to;
    uint64_t from_offset, to_offset;
};

static uint64_t clone_block_of(const struct statfs *filesystem)
{
    static const uint32_t kinds[] = {0x58465342 /* XFS */, 0x9123683E /* btrfs */,
                                     0xCA451A4E /* bcachefs */, 0x7461636F /* OCFS2 */};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)filesystem->f_type == kinds[i])
            return max_u64((uint64_t)filesystem->f_bsize, SMALLEST_CLONE_BLOCK);
    return 0;
}

uint64_t folder_clone_block(const char *folder)
{
    struct statfs filesystem;
    return statfs(folder, &filesystem) == 0 ? clone_block_of(&filesystem) : 0;
}

/* Other kinds, such as NFS, may clone too, but report the size of a transfer as their block. */
static uint64_t clone_block_to_try(struct file file)
{
    struct statfs filesystem;
    uint64_t block = fstatfs(file.fd, &filesystem) == 0 ? clone_block_of(&filesystem) : 0;
    return block ? block : SMALLEST_CLONE_BLOCK;
}

void start_writeback(struct file file, uint64_t offset, uint64_t size)
{
    /* Both calls are only hints: a failed write shows again in the sync. */
    if (size < MIB)
        return;
    sync_file_range(file.fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    if (offset >= CACHED_BEHIND)
        posix_fadvise(file.fd, (off_t)(offset - CACHED_BEHIND), (off_t)size, POSIX_FADV_DONTNEED);
}

static bool advance(struct copy *copy, uint64_t size)
{
    copy->from_offset += size;
    copy->to_offset += size;
    return progress_add(size);
}

static bool copy_through_memory(struct copy *copy, uint64_t size)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(size, BUFFER_SIZE));
    if (!buffer)
        return false;
    for (size_t part; size; size -= part) {
        part = (size_t)min_u64(size, BUFFER_SIZE);
        if (!file_read(copy->from, buffer, part, copy->from_offset) ||
            !file_write(copy->to, buffer, part, copy->to_offset))
            return false;
        start_writeback(copy->to, copy->to_offset, part);
        if (!advance(copy, part))
            return false;
    }
    return true;
}

static bool copy_bytes(struct copy *copy, uint64_t size)
{
    while (size) {
        ssize_t done = sys_copy_range(copy->from.fd, copy->from_offset, copy->to.fd,
                                      copy->to_offset, (size_t)min_u64(size, KERNEL_CHUNK));
        /* Whatever the cause, plain reads and writes either work or name the file at fault. */
        if (done <= 0)
            return copy_through_memory(copy, size);
        start_writeback(copy->to, copy->to_offset, (uint64_t)done);
        if (!advance(copy, (uint64_t)done))
            return false;
        size -= (uint64_t)done;
    }
    return true;
}

/* How far the next data or hole is, at most `size`; `fallback` where that cannot be told. */
static uint64_t distance_to(const struct copy *copy, int whence, uint64_t size, uint64_t fallback)
{
    off_t at = (off_t)copy->from_offset, found = lseek(copy->from.fd, at, whence);
    if (found >= at)
        return min_u64((uint64_t)(found - at), size);
    struct stat status;
    bool hole_to_the_end = whence == SEEK_DATA && errno == ENXIO &&
                           fstat(copy->from.fd, &status) == 0 &&
                           (uint64_t)status.st_size >= copy->from_offset + size;
    return hole_to_the_end ? size : fallback;
}

static bool copy_sparsely(struct copy *copy, uint64_t size)
{
    while (size >= SMALL_RANGE) {
        uint64_t hole = distance_to(copy, SEEK_DATA, size, 0);
        if (!advance(copy, hole))
            return false;
        size -= hole;
        uint64_t data = distance_to(copy, SEEK_HOLE, size, size);
        data = data ? data : size;
        if (!copy_bytes(copy, data))
            return false;
        size -= data;
    }
    return copy_bytes(copy, size);
}

bool copy_range(struct file from, uint64_t from_offset, struct file to, uint64_t to_offset,
                uint64_t size)
{
    struct copy copy = {from, to, from_offset, to_offset};
    if (size < SMALL_RANGE)
        return copy_bytes(&copy, size);
    struct stat status;
    if (!file_stat(to, &status))
        return false;
    if ((uint64_t)status.st_size < to_offset + size)
        return copy_bytes(&copy, size);
    uint64_t block = clone_block_to_try(to), head = -from_offset % block;
    if (from_offset % block == to_offset % block && size >= head + block) {
        uint64_t blocks = (size - head) / block * block;
        if (sys_clone_range(from.fd, from_offset + head, to.fd, to_offset + head, blocks) == 0)
            return copy_bytes(&copy, head) && advance(&copy, blocks) &&
                   copy_bytes(&copy, size - head - blocks);
    }
    return copy_sparsely(&copy, size);
}

bool copy_file(const char *from, const char *to, bool preserve)
{
    AUTO_CLOSE struct file in = NO_FILE;
    AUTO_CLOSE struct file out = NO_FILE;
    struct stat status;
    struct access access = {ACCESSPERMS, ANY_GROUP};
    if (!file_open_regular(&in, from, &status) || !access_narrow(&access, in))
        return false;
    access.mode &= status.st_mode | S_IRUSR | S_IWUSR;
    if (!access_create_file(access, &out, to) || !file_presize(out, (uint64_t)status.st_size))
        return false;
    if (!copy_range(in, 0, out, 0, (uint64_t)status.st_size))
        return false;
    if (preserve) {
        if (!copy_attributes(in, out) || !copy_mtime(&status, out))
            return false;
    }
    return file_sync(out);
}

bool link_or_copy(const char *from, const char *to)
{
    return sys_link(from, to) == 0 || copy_file(from, to, true);
}
