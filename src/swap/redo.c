#include "swap/redo.h"

#include "base/byte_order.h"
#include "base/copy.h"
#include "base/hash.h"

#define REDO "redo"

/* A patch is stored as its fields in their order, each a little-endian word. */
enum { WORD = 8, PLACE_WORDS = 3, PATCH_WORDS = 7, PATCH_SIZE = PATCH_WORDS * WORD };

static void encode(unsigned char stored[static PATCH_SIZE], const struct patch *patch)
{
    const uint64_t words[PATCH_WORDS] = {patch->file,      patch->offset,      patch->size,
                                         patch->data_id,   patch->data_offset, patch->old_digest,
                                         patch->new_digest};
    for (size_t i = 0; i < PATCH_WORDS; i++)
        store_little_endian(stored + i * WORD, WORD, words[i]);
}

static struct patch decode(const unsigned char stored[static PATCH_SIZE])
{
    uint64_t words[PATCH_WORDS];
    for (size_t i = 0; i < PATCH_WORDS; i++)
        words[i] = load_little_endian(stored + i * WORD, WORD);
    return (struct patch){words[0], words[1], words[2], words[3], words[4], words[5], words[6]};
}

uint64_t patch_digest(const struct patch *patch, const void *data)
{
    unsigned char stored[PATCH_SIZE];
    encode(stored, patch);
    return hash_bytes(data, (size_t)patch->size, hash_bytes(stored, (size_t)PLACE_WORDS * WORD, 0));
}

static bool open_log(struct redo *redo, struct stage *stage, int flags)
{
    redo->stage = stage;
    if (!stage_path(stage, REDO, redo->path))
        return false;
    return file_open(&redo->log, redo->path, flags | O_NOFOLLOW, 0600);
}

bool redo_create(struct redo *redo, struct stage *stage)
{
    stage->names_synced = false;
    return redo_remove(stage) && open_log(redo, stage, O_RDWR | O_CREAT | O_EXCL);
}

bool redo_open(struct redo *redo, struct stage *stage, uint64_t length)
{
    redo->length = length;
    return open_log(redo, stage, O_RDONLY);
}

void redo_close(struct redo *redo)
{
    file_close(&redo->log);
    file_close(&redo->data);
}

bool redo_remove(const struct stage *stage)
{
    char path[PATH_MAX];
    if (!stage_path(stage, REDO, path))
        return false;
    return !path_exists(path) || io_remove(path);
}

bool redo_append(struct redo *redo, struct patch patch, const void *before, const void *after)
{
    assert(patch.size && patch.size <= PATCH_LIMIT);
    unsigned char stored[PATCH_SIZE];
    size_t carried = patch.data_id ? 0 : (size_t)patch.size;
    uint64_t end = redo->length + PATCH_SIZE;
    if (carried)
        patch.data_offset = end;
    patch.old_digest = patch_digest(&patch, before);
    patch.new_digest = patch_digest(&patch, after);
    encode(stored, &patch);
    if (!file_write(redo->log, stored, sizeof stored, redo->length))
        return false;
    if (!file_write(redo->log, after, carried, end))
        return false;
    start_writeback(redo->log, end, carried);
    redo->length = end + carried;
    return true;
}

static bool fail_as_damaged(struct file file)
{
    return FAIL(EBADMSG, "%s is damaged", file.path);
}

static bool read_stored(struct file file, void *data, size_t size, uint64_t offset)
{
    size_t got;
    if (!file_read_some(file, data, size, offset, &got))
        return false;
    return got == size || fail_as_damaged(file);
}

bool redo_next(struct redo *redo, uint64_t *position, struct patch *patch)
{
    unsigned char stored[PATCH_SIZE];
    if (!read_stored(redo->log, stored, sizeof stored, *position))
        return false;
    *patch = decode(stored);
    if (!patch->size || patch->size > PATCH_LIMIT || patch->offset > INT64_MAX)
        return fail_as_damaged(redo->log);
    *position += PATCH_SIZE + (patch->data_id ? 0 : patch->size);
    return true;
}

static bool open_data(struct redo *redo, uint64_t id)
{
    if (redo->data.fd >= 0 && redo->data_id == id)
        return true;
    file_close(&redo->data);
    redo->data_id = id;
    if (!stage_data_path(redo->stage, id, redo->data_path))
        return false;
    return file_open(&redo->data, redo->data_path, O_RDONLY | O_NOFOLLOW, 0);
}

bool redo_read(struct redo *redo, const struct patch *patch, void *data)
{
    if (patch->data_id && !open_data(redo, patch->data_id))
        return false;
    struct file file = patch->data_id ? redo->data : redo->log;
    if (!read_stored(file, data, (size_t)patch->size, patch->data_offset))
        return false;
    return patch_digest(patch, data) == patch->new_digest || fail_as_damaged(file);
}
