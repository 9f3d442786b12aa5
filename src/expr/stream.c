#include "expr/stream.h"

#include "base/pool.h"

/* A shorter range is done before a thread would pay off. */
enum { CHUNKS_WORTH_A_THREAD = 4 };

struct stream {
    const struct expr *expr;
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
    return expr_read(stream->expr, place_of(stream, chunk), size_of(stream, chunk),
                     stream->offset + chunk * STREAM_CHUNK);
}

bool expr_stream(const struct expr *expr, uint64_t offset, uint64_t size, chunk_taker *take,
                 void *context)
{
    bool is_shared = size / STREAM_CHUNK >= CHUNKS_WORTH_A_THREAD && pool_threads() > 1;
    uint64_t window = is_shared ? pool_window() : 1;
    AUTO_FREE char *chunks = mem_alloc((size_t)min_u64(size, window * STREAM_CHUNK));
    if (!chunks)
        return false;
    struct stream stream = {expr, offset, size, window, chunks};
    struct job job = {compute_chunk, &stream, div_round_up(size, STREAM_CHUNK), window};
    bool ok = true;
    job_begin(&job, 0);
    for (uint64_t chunk = 0; ok && chunk < job.count; chunk++) {
        job_move(&job, chunk);
        ok = job_await(&job, chunk + 1) &&
             take(context, place_of(&stream, chunk), size_of(&stream, chunk), chunk * STREAM_CHUNK);
    }
    job_end(&job);
    return ok;
}
