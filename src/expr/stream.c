#include "expr/stream.h"

#include "base/pool.h"

/* A shorter range is done before a thread would pay off. */
enum { CHUNKS_WORTH_A_THREAD = 4 };

/* Streams that run side by side share the threads, and so the memory for their windows. */
static atomic_uint stream_count;

struct stream {
    struct byte_reader from;
    uint64_t offset, size;
    uint64_t window;
    char *chunks;
};

static char *place_of(const struct stream *stream, uint64_t chunk)
{
    return stream->chunks + chunk % stream->window * STREAM_CHUNK;
}

static size_t size_of(const struct stream *stream, uint64_t chunk)
{
    return bytes_within(stream->size, chunk * STREAM_CHUNK, STREAM_CHUNK);
}

static bool compute_chunk(void *context, uint64_t chunk)
{
    const struct stream *stream = context;
    return stream->from.read(stream->from.context, place_of(stream, chunk), size_of(stream, chunk),
                             stream->offset + chunk * STREAM_CHUNK);
}

static bool take_chunks(struct stream *stream, chunk_taker *take, void *context)
{
    struct job job = {compute_chunk, stream, div_round_up(stream->size, STREAM_CHUNK),
                      stream->window};
    bool ok = true;
    job_begin(&job, 0);
    for (uint64_t chunk = 0; ok && chunk < job.count; chunk++) {
        job_move(&job, chunk);
        ok = job_await(&job, chunk + 1) &&
             take(context, place_of(stream, chunk), size_of(stream, chunk), chunk * STREAM_CHUNK);
    }
    job_end(&job);
    return ok;
}

bool bytes_stream(struct byte_reader from, uint64_t offset, uint64_t size, chunk_taker *take,
                  void *context)
{
    bool is_shared = size / STREAM_CHUNK >= CHUNKS_WORTH_A_THREAD && pool_threads() > 1;
    uint64_t share = max_u64(pool_window() / ++stream_count, 2), window = is_shared ? share : 1;
    AUTO_FREE char *chunks = mem_alloc((size_t)min_u64(size, window * STREAM_CHUNK));
    bool ok =
        chunks && take_chunks(&(struct stream){from, offset, size, window, chunks}, take, context);
    stream_count--;
    return ok;
}
