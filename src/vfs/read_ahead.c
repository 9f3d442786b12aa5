#include "vfs/read_ahead.h"

#include <sched.h>

#include "base/pool.h"

#define CHUNK (256 * KIB)
/* The smallest ring holds two of the kernel's largest requests, and fits a processor's cache. */
#define LARGEST_REQUEST MIB
/* More chunks would be computed in vain, since one reader cannot take them as fast. */
enum { CHUNKS_MAX = 64 };
enum { STREAK_TO_START = 3, RINGS_MAX = 8 };

/* A byte of the file lies at its offset modulo `size`. */
struct ring {
    struct byte_reader reader;
    struct job job;
    size_t size;
    char bytes[];
};

/* Many readers at once keep all cores busy by themselves. */
static atomic_uint ring_count;

static bool compute_chunk(void *context, uint64_t chunk)
{
    struct ring *ring = context;
    uint64_t offset = chunk * CHUNK;
    return ring->reader.read(ring->reader.context, ring->bytes + offset % ring->size,
                             bytes_within(ring->reader.size, offset, CHUNK), offset);
}

/* NULL if there can be none, which only costs time. */
static struct ring *ring_new(const struct byte_reader *reader, uint64_t offset)
{
    size_t size = (size_t)(min_u64(pool_window(), CHUNKS_MAX) * CHUNK);
    struct ring *ring = ++ring_count <= RINGS_MAX ? mem_alloc(sizeof *ring + size) : NULL;
    if (!ring) {
        ring_count--;
        return NULL;
    }
    *ring = (struct ring){
        *reader, {compute_chunk, ring, div_round_up(reader->size, CHUNK), size / CHUNK}, size};
    job_begin(&ring->job, offset / CHUNK);
    return ring;
}

void read_ahead_free(struct read_ahead *ahead)
{
    /* The release of a file can overtake the thread that sent its last reply. */
    while (atomic_exchange(&ahead->in_use, true))
        sched_yield();
    struct ring *ring = ahead->ring;
    if (!ring)
        return;
    job_end(&ring->job);
    free(ring);
    ring_count--;
    ahead->ring = NULL;
}

static bool await_range(struct ring *ring, uint64_t offset, size_t size)
{
    job_move(&ring->job, offset / CHUNK);
    return job_await(&ring->job, div_round_up(offset + size, CHUNK));
}

static bool fill_from_ring(struct read_ahead *ahead, uint64_t offset, struct read_sink *sink)
{
    struct ring *ring = ahead->ring;
    size_t start = offset % ring->size, before_end = ring->size - start;
    if (sink->size <= before_end) {
        sink->bytes = ring->bytes + start;
        sink->lender = &ahead->in_use;
        return true;
    }
    if ((sink->bytes = mem_alloc(sink->size))) {
        memcpy(sink->bytes, ring->bytes + start, before_end);
        memcpy(sink->bytes + before_end, ring->bytes, sink->size - before_end);
    }
    ahead->in_use = false;
    return sink->bytes;
}

/* The next request can come before the thread that answered the last has given the ring back. */
static bool take_turn(struct read_ahead *ahead)
{
    enum { ATTEMPTS = 16 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!atomic_exchange(&ahead->in_use, true))
            return true;
        sched_yield();
    }
    return false;
}

bool read_ahead_fill(struct read_ahead *ahead, const struct byte_reader *reader, uint64_t offset,
                     struct read_sink *sink)
{
    if (sink->size > LARGEST_REQUEST || !take_turn(ahead))
        return sink_fill(sink, reader, offset);
    /* A request that did without the ring leaves a small gap. */
    bool follows = offset - ahead->expected_offset <= (ahead->ring ? LARGEST_REQUEST : 0);
    ahead->streak = follows ? ahead->streak + 1 : 0;
    ahead->expected_offset = offset + sink->size;
    bool is_worthwhile = ahead->streak >= STREAK_TO_START;
    if (is_worthwhile && !ahead->ring && reader->size - offset > 2 * LARGEST_REQUEST)
        ahead->ring = ring_new(reader, offset);
    bool fits = ahead->ring && offset + sink->size <= ahead->ring->reader.size;
    if (is_worthwhile && fits && await_range(ahead->ring, offset, sink->size))
        return fill_from_ring(ahead, offset, sink);
    /* A failed read is repeated, since the chunk may have failed outside the range. */
    ahead->in_use = false;
    return sink_fill(sink, reader, offset);
}
