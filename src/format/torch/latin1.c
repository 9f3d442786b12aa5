#include "format/torch/latin1.h"

enum { BLOCK_SIZE = 16384 };

struct latin1 {
    struct expr expr;
    uint64_t offset, stored_size; /* of the text in its input */
    uint64_t starts[];            /* where in the text each block of bytes begins */
};

/* Decodes the block that begins at `*at` in the text, and moves `*at` behind it. */
static bool decode_block(const struct latin1 *text, uint64_t *at,
                         unsigned char block[static BLOCK_SIZE], size_t *count)
{
    unsigned char stored[2 * BLOCK_SIZE];
    size_t length = bytes_within(text->stored_size, *at, sizeof stored), used = 0, made = 0;
    if (!expr_read(text->expr.inputs[0], stored, length, text->offset + *at))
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

static bool read_latin1(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct latin1 *text = (const struct latin1 *)expr;
    for (size_t done = 0, part; done < size; done += part) {
        unsigned char block[BLOCK_SIZE];
        uint64_t at = text->starts[(offset + done) / BLOCK_SIZE];
        size_t skipped = (offset + done) % BLOCK_SIZE, count;
        if (!decode_block(text, &at, block, &count))
            return false;
        if (!(part = bytes_within(count, skipped, size - done)))
            return FAIL(EIO, "a checkpoint was changed by another program");
        memcpy((char *)data + done, block + skipped, part);
    }
    return true;
}

static const struct expr_kind latin1_kind = {"latin1", read_latin1};

struct expr *expr_latin1(struct expr *input, uint64_t offset, uint64_t stored_size)
{
    size_t index_size = (size_t)div_round_up(stored_size, BLOCK_SIZE) * sizeof(uint64_t);
    AUTO_EXPR struct expr *expr = expr_new(
        (struct expr_recipe){&latin1_kind, sizeof(struct latin1) + index_size, 0, &input, 1});
    struct latin1 *text = (struct latin1 *)expr;
    if (!text)
        return NULL;
    text->offset = offset;
    text->stored_size = stored_size;
    for (uint64_t at = 0; at < stored_size;) {
        unsigned char block[BLOCK_SIZE];
        size_t count;
        text->starts[expr->fixed_size / BLOCK_SIZE] = at;
        if (!decode_block(text, &at, block, &count))
            return NULL;
        expr->fixed_size += count;
    }
    return expr_ref(expr);
}
