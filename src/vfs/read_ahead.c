#include "vfs/read_ahead.h"

#include "base/pool.h"

#define CHUNK (256 * KIB)
/* The smallest ring holds two of the kernel's largest requests, and fits a processor's cache. */
#define LARGEST_REQUEST MIB
/* More chunks would be computed in vain, since one reader cannot take them as fast. */
enum { CHUNKS_MAX = 64 };
/* The kernel has two requests under way as it fills its cache, and the later can come first. */
enum { CHUNKS_KEPT = 2 };
enum { STREAK_TO_START = 3, RINGS_MAX = 8 };

/* A byte of the file lies at its offset modulo `size`. */
struct ring {
    struct byte_reader reader;
    struct job job;
    size_t size;
    uint64_t served; /* the end of the furthest request */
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
    size_t size = (size_t)((min_u64(pool_window(), CHUNKS_MAX) + CHUNKS_KEPT) * CHUNK);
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

static void drop_ring(struct read_ahead *ahead)
{
    if (!ahead->ring)
        return;
    job_end(&ahead->ring->job);
    free(ahead->ring);
    ring_count--;
    ahead->ring = NULL;
}

void read_ahead_free(struct read_ahead *ahead)
{
    /* The release of a file can overtake the thread that sent its last reply. */
    pthread_mutex_lock(&ahead->lock);
    drop_ring(ahead);
    pthread_mutex_unlock(&ahead->lock);
}

static bool is_near(const struct ring *ring, uint64_t offset)
{
    return ring && offset / CHUNK >= ring->job.first && offset <= ring->served + LARGEST_REQUEST;
}

/* Says whether the ring is to serve the request. It moves only for a reader who is alone. */
static bool follow(struct read_ahead *ahead, const struct byte_reader *reader, uint64_t offset,
                   size_t size)
{
    if (is_near(ahead->ring, offset)) {
        ahead->streak = 0;
        return true;
    }
    ahead->streak = offset == ahead->expected_offset ? ahead->streak + 1 : 0;
    ahead->expected_offset = offset + size;
    if (ahead->streak < STREAK_TO_START || reader->size - offset <= 2 * LARGEST_REQUEST)
        return false;
    if (!ahead->ring && !(ahead->ring = ring_new(reader, offset)))
        return false;
    job_move(&ahead->ring->job, offset / CHUNK);
    ahead->ring->served = offset;
    return true;
}

static bool await_range(struct ring *ring, uint64_t offset, size_t size)
{
    uint64_t chunk = offset / CHUNK;
    job_move(&ring->job, max_u64(ring->job.first, chunk - min_u64(chunk, CHUNKS_KEPT)));
    ring->served = max_u64(ring->served, offset + size);
    return job_await(&ring->job, div_round_up(offset + size, CHUNK));
}

/* Has the lock, and leaves it or lends it to the sink. */
static bool fill_from_ring(struct read_ahead *ahead, uint64_t offset, struct read_sink *sink)
{
    struct ring *ring = ahead->ring;
    size_t start = offset % ring->size, first_part = bytes_within(ring->size, start, sink->size);
    bool is_last = offset + sink->size == ring->reader.size;
    if (first_part == sink->size && !is_last) {
        sink->bytes = ring->bytes + start;
        sink->lender = &ahead->lock;
        return true;
    }
    if ((sink->bytes = mem_alloc(sink->size))) {
        memcpy(sink->bytes, ring->bytes + start, first_part);
        memcpy(sink->bytes + first_part, ring->bytes, sink->size - first_part);
    }
    /* A loader keeps all shards open, and the next one needs a ring too. */
    if (is_last)
        drop_ring(ahead);
    pthread_mutex_unlock(&ahead->lock);
    return sink->bytes;
}

bool read_ahead_fill(struct read_ahead *ahead, const struct byte_reader *reader, uint64_t offset,
                     struct read_sink *sink)
{
    if (sink->size > LARGEST_REQUEST)
        return sink_fill(sink, reader, offset);
    pthread_mutex_lock(&ahead->lock);
    if (follow(ahead, reader, offset, sink->size) && await_range(ahead->ring, offset, sink->size))
        return fill_from_ring(ahead, offset, sink);
    pthread_mutex_unlock(&ahead->lock);
    /* A failed read is repeated, since the chunk may have failed outside the range. */
    return sink_fill(sink, reader, offset);
}
