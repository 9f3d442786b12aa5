#include "tensor/scan.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/report.h"
#include "tensor/convert.h"
#include "tensor/element.h"

/* What one read fetches: enough to hide the call, and still in the L2 cache when it is used. */
#define CHUNK_BYTES (128 * KIB)
/* With fewer chunks, starting a thread costs more than it saves. */
enum { CHUNKS_FOR_TWO_THREADS = 8 };

struct pass {
    const struct scan *scan;
    uint64_t chunk;              /* in elements */
    _Atomic uint64_t unreported; /* progress, which only the calling thread can report */
    atomic_bool abandoned;
};

struct part {
    struct pass *pass;
    void *state;
    uint64_t first, end; /* in elements */
    bool reports;
    bool failed;
    struct error error;
};

static size_t bytes_of(const struct tensor_reader *tensor, uint64_t count)
{
    return tensor ? (size_t)element_offset(tensor->spec->dtype->bits, count) : 0;
}

static bool read_elements(const struct tensor_reader *tensor, void *data, uint64_t first,
                          uint64_t count)
{
    return !tensor || tensor->bytes.read(tensor->bytes.context, data, bytes_of(tensor, count),
                                         element_offset(tensor->spec->dtype->bits, first));
}

static bool report_progress(struct pass *pass)
{
    return progress_add(atomic_exchange(&pass->unreported, 0));
}

static bool visit_part(const struct part *part)
{
    struct pass *pass = part->pass;
    const struct scan *scan = pass->scan;
    uint64_t room = min_u64(pass->chunk, part->end - part->first);
    AUTO_FREE uint8_t *a = mem_alloc(bytes_of(scan->a, room) + bytes_of(scan->b, room));
    if (!a)
        return false;
    uint8_t *b = a + bytes_of(scan->a, room);
    for (uint64_t at = part->first; at < part->end && !pass->abandoned; at += room) {
        uint64_t count = min_u64(room, part->end - at);
        if (!read_elements(scan->a, a, at, count) || !read_elements(scan->b, b, at, count))
            return false;
        for (uint64_t i = 0; i < count; i += SCAN_BLOCK)
            scan->visit(part->state,
                        (struct scan_block){a + bytes_of(scan->a, i), b + bytes_of(scan->b, i),
                                            (size_t)min_u64(SCAN_BLOCK, count - i), at + i});
        pass->unreported += bytes_of(scan->a, count);
        if (part->reports && !report_progress(pass))
            return false;
    }
    return true;
}

static void *visit_later_part(void *context)
{
    struct part *part = context;
    part->failed = !visit_part(part);
    if (part->failed)
        part->error = *last_error();
    return NULL;
}

/* A failure in the earlier part wins, as it would on one thread. */
static bool visit_both(const struct part *earlier, struct part *later)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, visit_later_part, later) != 0) {
        later->reports = true;
        return visit_part(earlier) && visit_part(later);
    }
    bool ok = visit_part(earlier);
    earlier->pass->abandoned = !ok;
    pthread_join(thread, NULL);
    if (ok && later->failed) {
        *last_error() = later->error;
        return false;
    }
    return ok && report_progress(earlier->pass);
}

bool scan_run(const struct scan *scan)
{
    uint64_t count = spec_count(scan->a->spec);
    if (count == 0)
        return true;
    /* The bytes of two elements, as one of F4 is half a byte. */
    uint64_t pair = max_u64(bytes_of(scan->a, 2), bytes_of(scan->b, 2));
    struct pass pass = {scan, CHUNK_BYTES * 2 / max_u64(pair, 1)};
    struct part earlier = {&pass, scan->state, 0, count, .reports = true};
    uint64_t chunks = div_round_up(count, pass.chunk);
    if (!scan->later_state || chunks < CHUNKS_FOR_TWO_THREADS)
        return visit_part(&earlier);
    earlier.end = chunks / 2 * pass.chunk;
    struct part later = {&pass, scan->later_state, earlier.end, count};
    return visit_both(&earlier, &later);
}

void scan_decode(const struct dtype *dtype, const void *data, size_t count, double *values)
{
    if (dtype->kind != KIND_COMPLEX) {
        decode_f64(dtype, data, count, values);
        return;
    }
    double parts[2 * SCAN_BLOCK];
    decode_f64(dtype, data, count, parts);
    for (size_t i = 0; i < count; i++)
        values[i] = hypot(parts[2 * i], parts[2 * i + 1]);
}
