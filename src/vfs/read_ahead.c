#include "vfs/read_ahead.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>

#define CHUNK (256 * KIB)
/* The ring fits a processor's cache, and holds a few of the kernel's largest requests. */
enum { CHUNKS = 8, STREAK_TO_START = 3, RINGS_MAX = 8 };
#define LARGEST_REQUEST (CHUNKS / 2 * CHUNK)

enum chunk_state { CHUNK_BUSY, CHUNK_READY, CHUNK_FAILED };

/* Chunk n of the file lies at n modulo CHUNKS. Those from `first` up to `claimed` are in the ring.
 */
struct ring {
    struct byte_reader reader;
    pthread_t worker;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t first, claimed;
    enum chunk_state states[CHUNKS];
    unsigned computing;
    bool paused, stopping;
    char bytes[CHUNKS * CHUNK];
};

/* Many readers at once keep all cores busy by themselves. */
static atomic_uint ring_count;

/* Has the lock, but not while it computes. False if the ring is full or the file is at its end. */
static bool compute_next(struct ring *ring)
{
    uint64_t number = ring->claimed;
    size_t size = bytes_within(ring->reader.size, number * CHUNK, CHUNK);
    if (ring->paused || number >= ring->first + CHUNKS || !size)
        return false;
    ring->claimed++;
    ring->computing++;
    ring->states[number % CHUNKS] = CHUNK_BUSY;
    pthread_mutex_unlock(&ring->lock);
    char *to = ring->bytes + number % CHUNKS * CHUNK;
    bool computed = ring->reader.read(ring->reader.context, to, size, number * CHUNK);
    pthread_mutex_lock(&ring->lock);
    ring->states[number % CHUNKS] = computed ? CHUNK_READY : CHUNK_FAILED;
    ring->computing--;
    pthread_cond_broadcast(&ring->changed);
    return true;
}

static void *work(void *context)
{
    struct ring *ring = context;
    pthread_mutex_lock(&ring->lock);
    while (!ring->stopping)
        if (!compute_next(ring))
            pthread_cond_wait(&ring->changed, &ring->lock);
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}

/* NULL if there can be none, which only costs time. */
static struct ring *ring_new(const struct byte_reader *reader, uint64_t offset)
{
    struct ring *ring = ++ring_count <= RINGS_MAX ? mem_alloc(sizeof *ring) : NULL;
    if (ring) {
        memset(ring, 0, offsetof(struct ring, bytes));
        ring->reader = *reader;
        ring->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        ring->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        ring->first = ring->claimed = offset / CHUNK;
    }
    if (ring && pthread_create(&ring->worker, NULL, work, ring) == 0)
        return ring;
    ring_count--;
    free(ring);
    return NULL;
}

void read_ahead_free(struct read_ahead *ahead)
{
    /* The release of a file can overtake the thread that sent its last reply. */
    while (atomic_exchange(&ahead->in_use, true))
        sched_yield();
    struct ring *ring = ahead->ring;
    if (!ring)
        return;
    pthread_mutex_lock(&ring->lock);
    ring->stopping = true;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
    pthread_join(ring->worker, NULL);
    free(ring);
    ring_count--;
    ahead->ring = NULL;
}

/* Has the lock. No place in the ring is used again while a chunk is still being put there. */
static void move_window(struct ring *ring, uint64_t first)
{
    bool slides = ring->first <= first && first <= ring->claimed;
    for (uint64_t number = ring->first; slides && number < first; number++)
        slides = ring->states[number % CHUNKS] != CHUNK_BUSY;
    if (!slides) {
        ring->paused = true;
        while (ring->computing)
            pthread_cond_wait(&ring->changed, &ring->lock);
        ring->paused = false;
        ring->claimed = first;
    }
    ring->first = first;
    pthread_cond_broadcast(&ring->changed);
}

/* Rather than wait for the worker, this thread computes a later chunk. */
static bool await_range(struct ring *ring, uint64_t offset, size_t size)
{
    uint64_t end = div_round_up(offset + size, CHUNK);
    bool ready = true;
    pthread_mutex_lock(&ring->lock);
    move_window(ring, offset / CHUNK);
    assert(end <= ring->first + CHUNKS);
    for (uint64_t number = ring->first; ready && number < end; number++) {
        while (number >= ring->claimed || ring->states[number % CHUNKS] == CHUNK_BUSY)
            if (!compute_next(ring))
                pthread_cond_wait(&ring->changed, &ring->lock);
        ready = ring->states[number % CHUNKS] == CHUNK_READY;
    }
    pthread_mutex_unlock(&ring->lock);
    return ready;
}

static bool fill_from_ring(struct read_ahead *ahead, uint64_t offset, struct read_sink *sink)
{
    struct ring *ring = ahead->ring;
    size_t start = offset % sizeof ring->bytes, before_end = sizeof ring->bytes - start;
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
    if (is_worthwhile && !ahead->ring && reader->size - offset > sizeof ahead->ring->bytes)
        ahead->ring = ring_new(reader, offset);
    bool fits = ahead->ring && offset + sink->size <= ahead->ring->reader.size;
    if (is_worthwhile && fits && await_range(ahead->ring, offset, sink->size))
        return fill_from_ring(ahead, offset, sink);
    /* A failed read is repeated here, since only the thread that met it has its cause. */
    ahead->in_use = false;
    return sink_fill(sink, reader, offset);
}
