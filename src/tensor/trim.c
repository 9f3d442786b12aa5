/* A radix selection: each pass counts one more digit of the magnitudes still in question. */
#include "tensor/trim.h"

#include "base/pool.h"
#include "base/report.h"
#include "tensor/lanes.h"
#include "tensor/scan.h"

enum { MAGNITUDE_BITS = 32, WIDE_DIGIT = 16, NARROW_DIGIT = 8 };

struct selection {
    const struct tensor_reader *other, *base;
    unsigned digit_bits, shift; /* of the digit that is being counted */
    uint32_t known, known_mask; /* the digits above it */
    size_t parts;
    uint64_t *counts; /* of each digit, with a table for each part */
    /* The last pass counts off elements of the least magnitude, in the part where they run out. */
    size_t last_part;
    uint64_t equals_left, end;
};

/* Clearing a large table would take longer than all passes over a small tensor. */
static unsigned digit_bits_for(uint64_t count)
{
    return count >> WIDE_DIGIT ? WIDE_DIGIT : NARROW_DIGIT;
}

unsigned trim_passes(uint64_t count)
{
    return MAGNITUDE_BITS / digit_bits_for(count) + 1;
}

static void find_magnitudes(const struct selection *selection, struct scan_block block,
                            uint32_t *magnitudes)
{
    float values[SCAN_BLOCK], base[SCAN_BLOCK];
    floats_load(selection->other->spec->dtype, block.a, block.count, values);
    floats_load(selection->base->spec->dtype, block.b, block.count, base);
    for (size_t i = 0; i < block.count; i++)
        magnitudes[i] = trim_magnitude(values[i], base[i]);
}

static uint64_t *counts_of(const struct selection *selection, size_t part)
{
    return selection->counts + (part << selection->digit_bits);
}

static uint64_t total_of(const struct selection *selection, size_t digit)
{
    uint64_t total = 0;
    for (size_t part = 0; part < selection->parts; part++)
        total += counts_of(selection, part)[digit];
    return total;
}

static void count_digits(void *state, struct scan_block block)
{
    const struct selection selection = *(const struct selection *)state;
    uint32_t magnitudes[SCAN_BLOCK], digit_mask = (1U << selection.digit_bits) - 1;
    uint64_t *counts = counts_of(&selection, block.part);
    find_magnitudes(&selection, block, magnitudes);
    for (size_t i = 0; i < block.count; i++)
        if ((magnitudes[i] & selection.known_mask) == selection.known)
            counts[magnitudes[i] >> selection.shift & digit_mask]++;
}

static void count_off_equals(void *state, struct scan_block block)
{
    struct selection *selection = state;
    uint32_t magnitudes[SCAN_BLOCK];
    if (block.part != selection->last_part || !selection->equals_left)
        return;
    find_magnitudes(selection, block, magnitudes);
    for (size_t i = 0; selection->equals_left && i < block.count; i++)
        if (magnitudes[i] == selection->known && !--selection->equals_left)
            selection->end = block.first + i + 1;
}

/* Of the elements that equal the least magnitude, the first `wanted` are kept. */
static bool find_end(struct scan scan, size_t digit, uint64_t wanted, uint64_t *end)
{
    struct selection *selection = scan.state;
    size_t part = 0;
    for (; part + 1 < selection->parts && counts_of(selection, part)[digit] < wanted; part++)
        wanted -= counts_of(selection, part)[digit];
    selection->last_part = part;
    selection->equals_left = wanted;
    scan.visit = count_off_equals;
    if (!scan_run(&scan))
        return false;
    *end = selection->end;
    return true;
}

bool trim_find(const struct tensor_reader *other, const struct tensor_reader *base, uint64_t wanted,
               struct trim *trim)
{
    uint64_t count = spec_count(other->spec);
    assert(wanted >= 1 && wanted <= count);
    struct selection selection = {other, base, digit_bits_for(count), MAGNITUDE_BITS};
    /* Tables are large, and counts do not depend on how many there are. */
    struct scan scan = {other, base, count_digits, &selection, pool_threads()};
    selection.parts = scan_count_parts(&scan);
    size_t digits = (size_t)1 << selection.digit_bits, digit = 0;
    AUTO_FREE uint64_t *counts = mem_alloc(selection.parts * digits * sizeof *counts);
    if (!counts)
        return false;
    selection.counts = counts;
    while (selection.shift) {
        selection.shift -= selection.digit_bits;
        memset(counts, 0, selection.parts * digits * sizeof *counts);
        if (!scan_run(&scan))
            return false;
        for (digit = digits - 1; digit && total_of(&selection, digit) < wanted; digit--)
            wanted -= total_of(&selection, digit);
        selection.known |= (uint32_t)digit << selection.shift;
        selection.known_mask = UINT32_MAX << selection.shift;
    }
    *trim = (struct trim){selection.known, count};
    if (!selection.known || wanted == total_of(&selection, digit))
        return progress_add(other->bytes.size);
    return find_end(scan, digit, wanted, &trim->end);
}
