#include "tensor/scan.h"

#include <math.h>

#include "base/pool.h"
#include "base/report.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

/* What one read fetches: enough to hide the call, and still in the L2 cache when it is used. */
#define CHUNK_BYTES (128 * KIB)
/* With fewer chunks in a part, waking a thread costs more than it saves. */
enum { FEWEST_CHUNKS = 4 };
/* States lie this far apart, so that two threads do not write to one cache line. */
enum { STATE_GAP = 128 };

struct pass {
    const struct scan *scan;
    uint64_t count, chunk; /* in elements */
    size_t parts, tasks;
    char *later_states;
};

static size_t bytes_of(const struct tensor_reader *tensor, uint64_t count)
{
    return tensor ? (size_t)dtype_size(tensor->spec->dtype, count) : 0;
}

static bool read_elements(const struct tensor_reader *tensor, void *data, uint64_t first,
                          uint64_t count)
{
    return !tensor || tensor->bytes.read(tensor->bytes.context, data, bytes_of(tensor, count),
                                         dtype_size(tensor->spec->dtype, first));
}

/* The bytes of two elements, as one of F4 is half a byte. Those of a block count as a byte each. */
static uint64_t pair_size(const struct tensor_reader *tensor)
{
    return tensor && dtype_has_blocks(tensor->spec->dtype) ? 2 : bytes_of(tensor, 2);
}

static struct pass plan_pass(const struct scan *scan)
{
    uint64_t pair = max_u64(pair_size(scan->a), pair_size(scan->b));
    struct pass pass = {scan, spec_count(scan->a->spec), CHUNK_BYTES * 2 / max_u64(pair, 1), 1};
    uint64_t most = min_u64(scan->most_parts, div_round_up(pass.count, pass.chunk) / FEWEST_CHUNKS);
    /* A power of two is shared evenly on most machines. */
    while (2 * pass.parts <= most)
        pass.parts *= 2;
    return pass;
}

size_t scan_count_parts(const struct scan *scan)
{
    return plan_pass(scan).parts;
}

static uint64_t start_of(const struct pass *pass, size_t part)
{
    uint64_t chunks = div_round_up(pass->count, pass->chunk);
    return part < pass->parts ? chunks * part / pass->parts * pass->chunk : pass->count;
}

static size_t state_stride(const struct scan *scan)
{
    return (size_t)(div_round_up(scan->state_size, STATE_GAP) + 1) * STATE_GAP;
}

static void *state_of(const struct pass *pass, size_t part)
{
    if (!part || !pass->scan->merge)
        return pass->scan->state;
    return pass->later_states + (part - 1) * state_stride(pass->scan);
}

static bool visit_part(const struct pass *pass, size_t part, uint8_t *a, uint8_t *b)
{
    const struct scan *scan = pass->scan;
    void *state = state_of(pass, part);
    for (uint64_t at = start_of(pass, part), end = start_of(pass, part + 1), count; at < end;
         at += count) {
        count = min_u64(pass->chunk, end - at);
        if (!read_elements(scan->a, a, at, count) || !read_elements(scan->b, b, at, count))
            return false;
        for (uint64_t i = 0; i < count; i += SCAN_BLOCK)
            scan->visit(state,
                        (struct scan_block){a + bytes_of(scan->a, i), b + bytes_of(scan->b, i),
                                            (size_t)min_u64(SCAN_BLOCK, count - i), at + i, part});
        if (!progress_add(bytes_of(scan->a, count)))
            return false;
    }
    return true;
}

/* A thread takes parts that follow each other, since much is quick only when read in order. */
static bool visit_parts(void *context, uint64_t task)
{
    const struct pass *pass = context;
    uint64_t room = min_u64(pass->chunk, pass->count);
    size_t a_size = bytes_of(pass->scan->a, room), end = pass->parts * (task + 1) / pass->tasks;
    AUTO_FREE uint8_t *data = mem_alloc(a_size + bytes_of(pass->scan->b, room));
    bool ok = data;
    for (size_t part = pass->parts * task / pass->tasks; ok && part < end; part++)
        ok = visit_part(pass, part, data, data + a_size);
    return ok;
}

bool scan_run(const struct scan *scan)
{
    struct pass pass = plan_pass(scan);
    size_t copies = scan->merge ? pass.parts - 1 : 0;
    AUTO_FREE char *later_states = NULL;
    if (copies && !(later_states = mem_alloc(copies * state_stride(scan))))
        return false;
    pass.later_states = later_states;
    for (size_t part = 1; part <= copies; part++)
        memcpy(state_of(&pass, part), scan->state, scan->state_size);
    pass.tasks = pass.parts > 1 ? (size_t)min_u64(pass.parts, pool_threads()) : 1;
    if (pass.count && !parallel_for(pass.tasks, visit_parts, &pass))
        return false;
    for (size_t part = 1; part <= copies; part++)
        scan->merge(scan->state, state_of(&pass, part));
    return true;
}

void scan_widen(const struct dtype *dtype, const void *data, size_t count, double *values)
{
    if (!dtype_has_blocks(dtype)) {
        decode_f64(dtype, data, count, values);
        return;
    }
    float decoded[SCAN_BLOCK];
    blocks_decode(dtype, data, count, decoded);
    decode_f64(&dtypes[DTYPE_F32], decoded, count, values);
}

void scan_decode(const struct dtype *dtype, const void *data, size_t count, double *values)
{
    if (dtype->kind != KIND_COMPLEX) {
        scan_widen(dtype, data, count, values);
        return;
    }
    double parts[2 * SCAN_BLOCK];
    decode_f64(dtype, data, count, parts);
    for (size_t i = 0; i < count; i++)
        values[i] = hypot(parts[2 * i], parts[2 * i + 1]);
}
