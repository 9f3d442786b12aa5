/*
 * The records are those of PKWARE's APPNOTE.TXT. No library serves here: libzip does not tell where
 * an entry's bytes lie, and Debian 12's minizip misreads every size and offset past 4 GiB.
 */
#include "format/torch/zip.h"

#include "base/byte_order.h"
#include "format/torch/cursor.h"

#define NAMES_LIMIT (16 * MIB)
enum { ENTRY_LIMIT = 200000, COMMENT_LIMIT = 65535 };
enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56 };
enum { FLAG_ENCRYPTED = 1, FLAG_DESCRIPTOR = 8, METHOD_STORED = 0, EXTRA_ZIP64 = 1 };
enum { LONGEST_DESCRIPTOR = 24 };

/* A range of the file that the archive accounts for. */
struct extent {
    uint64_t start, end;
};

struct directory {
    struct zip *zip;
    struct cursor cursor;
    uint64_t count, name_bytes, file_size;
    VEC(struct extent) extents;
};

static void directory_free(struct directory *directory)
{
    free(directory->extents.items);
}

static bool cover(struct directory *directory, uint64_t start, uint64_t size)
{
    return VEC_PUSH(&directory->extents, (struct extent){start, start + size});
}

static uint64_t field(const unsigned char *record, size_t offset, size_t size)
{
    return load_little_endian(record + offset, size);
}

static bool damaged(void)
{
    return FAIL(EINVAL, "its zip directory is damaged");
}

static bool read_record(const struct directory *directory, const char *signature,
                        unsigned char *record, size_t size, uint64_t offset)
{
    if (bytes_within(directory->file_size, offset, size) < size)
        return damaged();
    if (!file_read(directory->cursor.file, record, size, offset))
        return false;
    return memcmp(record, signature, strlen(signature)) == 0 || damaged();
}

static bool set_range(struct directory *directory, uint64_t count, uint64_t size, uint64_t offset)
{
    struct cursor *cursor = &directory->cursor;
    directory->count = count;
    cursor->at = offset;
    if (!add_u64(offset, size, &cursor->end) || cursor->end > directory->file_size)
        return damaged();
    return true;
}

/* The offsets in an archive count from its own start, so they fall short if another precedes it. */
static bool read_end(struct directory *directory, const unsigned char *end, uint64_t position)
{
    uint64_t size = field(end, 12, 4), offset = field(end, 16, 4);
    directory->zip->is_joined = offset + size < position;
    return set_range(directory, field(end, 10, 2), size, offset);
}

static bool read_end64(struct directory *directory, const unsigned char *locator, uint64_t position)
{
    unsigned char end64[END64_SIZE];
    uint64_t offset = field(locator, 8, 8);
    directory->zip->is_joined = offset < position && position - offset > END64_SIZE;
    if (!read_record(directory, "PK\6\6", end64, sizeof end64, offset))
        return false;
    if (!cover(directory, offset, END64_SIZE) || !cover(directory, position, LOCATOR_SIZE))
        return false;
    return set_range(directory, field(end64, 32, 8), field(end64, 40, 8), field(end64, 48, 8));
}

/* The end record is the last thing in the file, but for a comment. */
static bool find_directory(struct directory *directory)
{
    size_t size = (size_t)min_u64(directory->file_size, LOCATOR_SIZE + END_SIZE + COMMENT_LIMIT);
    AUTO_FREE unsigned char *tail = mem_alloc(size);
    if (!tail || !file_read(directory->cursor.file, tail, size, directory->file_size - size))
        return false;
    for (size_t behind = size; behind >= END_SIZE; behind--) {
        const unsigned char *end = tail + behind - END_SIZE;
        if (memcmp(end, "PK\5\6", 4) != 0 || field(end, 20, 2) > size - behind)
            continue;
        uint64_t position = directory->file_size - size + behind - END_SIZE;
        if (!cover(directory, position, END_SIZE + field(end, 20, 2)))
            return false;
        if (end - tail < LOCATOR_SIZE || memcmp(end - LOCATOR_SIZE, "PK\6\7", 4) != 0)
            return read_end(directory, end, position);
        return read_end64(directory, end - LOCATOR_SIZE, position - LOCATOR_SIZE);
    }
    return FAIL(EINVAL, "it is truncated, or other data follows it: the zip directory at its end "
                        "is missing, so download it again");
}

enum { PLAIN_SIZE, STORED_SIZE, HEADER_OFFSET, WIDE_FIELDS };

/* The zip64 field holds just those numbers that did not fit in 32 bits. */
static bool read_extra_fields(struct cursor *cursor, uint64_t size, uint64_t wide[WIDE_FIELDS])
{
    enum { TAG_SIZE = 4 };
    uint64_t end = cursor->at + size, tag, length;
    while (cursor->at + TAG_SIZE <= end) {
        if (!cursor_number(cursor, 2, &tag) || !cursor_number(cursor, 2, &length))
            return false;
        uint64_t next = min_u64(cursor->at + length, end);
        if (tag != EXTRA_ZIP64) {
            cursor->at = next;
            continue;
        }
        for (size_t i = 0; i < WIDE_FIELDS; i++)
            if (wide[i] == UINT32_MAX && !cursor_number(cursor, sizeof *wide, &wide[i]))
                return false;
        if (cursor->at > next)
            return damaged();
        break;
    }
    cursor->at = end;
    return true;
}

/* The local header has extra fields of its own, with which PyTorch aligns the bytes. */
static bool find_bytes(struct directory *directory, uint64_t header, struct zip_entry *entry)
{
    unsigned char local[LOCAL_SIZE];
    uint64_t end;
    if (!read_record(directory, "PK\3\4", local, sizeof local, header))
        return false;
    entry->offset = header + LOCAL_SIZE + field(local, 26, 2) + field(local, 28, 2);
    if (!add_u64(entry->offset, entry->size, &end) || end > directory->file_size)
        return FAIL(EINVAL, "its entry %.200s reaches past the end of the file", entry->name);
    if (field(local, 6, 2) & FLAG_DESCRIPTOR)
        end += LONGEST_DESCRIPTOR;
    return cover(directory, header, end - header);
}

static bool read_entry(struct directory *directory, struct arena *arena, struct zip_entry *entry)
{
    struct cursor *cursor = &directory->cursor;
    unsigned char central[CENTRAL_SIZE];
    if (!cursor_read(cursor, central, sizeof central))
        return false;
    if (memcmp(central, "PK\1\2", 4) != 0)
        return damaged();
    size_t length = (size_t)field(central, 28, 2);
    directory->name_bytes += length;
    if (directory->name_bytes > NAMES_LIMIT)
        return FAIL(EINVAL, "the names in its zip directory are over the limit of %" PRIu64 " MiB",
                    NAMES_LIMIT / MIB);
    uint64_t wide[] = {field(central, 24, 4), field(central, 20, 4), field(central, 42, 4)};
    char *name = arena_alloc(arena, length + 1);
    if (!name || !cursor_read(cursor, name, length) ||
        !read_extra_fields(cursor, field(central, 30, 2), wide) ||
        !cursor_skip(cursor, field(central, 32, 2)))
        return false;
    name[length] = '\0';
    *entry = (struct zip_entry){
        .name = name,
        .size = wide[STORED_SIZE],
        .crc = (uint32_t)field(central, 16, 4),
        .plain = field(central, 10, 2) == METHOD_STORED && !(field(central, 8, 2) & FLAG_ENCRYPTED),
    };
    return find_bytes(directory, wide[HEADER_OFFSET], entry);
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return compare_u64(a->start, b->start);
}

static void find_stray_bytes(struct zip *zip, struct directory *directory)
{
    uint64_t covered = 0, next = directory->file_size;
    VEC_SORT(&directory->extents, compare_extents);
    VEC_EACH (extent, &directory->extents) {
        if (extent->start > covered) {
            next = extent->start;
            break;
        }
        covered = max_u64(covered, extent->end);
    }
    zip->stray_offset = covered;
    zip->stray_size = next > covered ? next - covered : 0;
}

bool zip_list(struct zip *zip, struct file file, uint64_t file_size)
{
    CLEANUP(directory_free) struct directory directory = {zip, {file}, .file_size = file_size};
    if (!find_directory(&directory))
        return false;
    uint64_t start = directory.cursor.at;
    if (directory.count > ENTRY_LIMIT)
        return FAIL(EINVAL, "it has more zip entries than the limit of %d", ENTRY_LIMIT);
    while (zip->entries.count < directory.count) {
        struct zip_entry entry;
        uint32_t twin;
        if (!read_entry(&directory, &zip->arena, &entry) ||
            !map_add(&zip->by_name, entry.name, zip->entries.count, &twin) ||
            !VEC_PUSH(&zip->entries, entry))
            return false;
        if (twin != NOT_FOUND)
            return FAIL(EINVAL, "it has the entry %.200s twice", entry.name);
    }
    if (!cover(&directory, start, directory.cursor.at - start))
        return false;
    find_stray_bytes(zip, &directory);
    return true;
}

const struct zip_entry *zip_find(const struct zip *zip, const char *name)
{
    uint32_t position = map_get(&zip->by_name, name);
    return position == NOT_FOUND ? NULL : &zip->entries.items[position];
}

void zip_free(struct zip *zip)
{
    free(zip->entries.items);
    map_free(&zip->by_name);
    arena_free(&zip->arena);
    *zip = (struct zip){0};
}
