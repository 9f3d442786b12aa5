#include "format/torch/latin1.h"

#include <assert.h>

enum { BLOCK_SIZE = 16384 };

/* Decodes the block that begins at `*at` in the text, and moves `*at` behind it. */
static bool decode_block(const struct latin1 *text, struct file file, uint64_t *at,
                         unsigned char block[static BLOCK_SIZE], size_t *count)
{
    unsigned char stored[2 * BLOCK_SIZE];
    size_t length = bytes_within(text->stored_size, *at, sizeof stored), used = 0, made = 0;
    if (!file_read(file, stored, length, text->offset + *at))
        return false;
    while (used < length && made < BLOCK_SIZE) {
        unsigned byte = stored[used++];
        if (byte >= 0x80) {
            if ((byte & 0xFE) != 0xC2 || used == length || (stored[used] & 0xC0) != 0x80)
                return FAIL(EINVAL, "its bytes are damaged: they are not Latin-1 text");
            byte = byte << 6 | (stored[used++] & 0x3FU);
        }
        block[made++] = (unsigned char)byte;
    }
    *at += used;
    *count = made;
    return true;
}

const struct latin1 *latin1_index(struct arena *arena, struct file file, uint64_t offset,
                                  uint64_t stored_size)
{
    size_t most_blocks = (size_t)div_round_up(stored_size, BLOCK_SIZE);
    struct latin1 *text = arena_alloc(arena, sizeof *text + most_blocks * sizeof *text->starts);
    if (!text)
        return NULL;
    *text = (struct latin1){offset, stored_size};
    for (uint64_t at = 0; at < stored_size;) {
        unsigned char block[BLOCK_SIZE];
        size_t count;
        text->starts[text->size / BLOCK_SIZE] = at;
        if (!decode_block(text, file, &at, block, &count))
            return NULL;
        text->size += count;
    }
    return text;
}

bool latin1_read(const struct latin1 *text, struct file file, void *data, size_t size,
                 uint64_t offset)
{
    assert(bytes_within(text->size, offset, size) == size);
    for (size_t done = 0; done < size;) {
        unsigned char block[BLOCK_SIZE];
        uint64_t at = text->starts[(offset + done) / BLOCK_SIZE];
        size_t skipped = (offset + done) % BLOCK_SIZE, count;
        if (!decode_block(text, file, &at, block, &count))
            return false;
        size_t part = bytes_within(count, skipped, size - done);
        if (!part)
            return FAIL(EIO, "%s was changed by another program", file.path);
        memcpy((char *)data + done, block + skipped, part);
        done += part;
    }
    return true;
}
