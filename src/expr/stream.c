#include "expr/stream.h"

#include <pthread.h>

/* Some kinds compute in bursts, which these must outlast. */
enum { SLOTS = 8 };
/* A shorter range is done before a thread would pay off. */
#define WORTH_A_THREAD (4 * STREAM_CHUNK)

struct stream {
    const struct expr *expr;
    uint64_t offset, size;
    char *slots;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t computed, taken; /* bytes */
    bool stopped;             /* by a failure on either side */
    struct error cause;       /* of the worker's */
};

static char *slot_at(const struct stream *stream, uint64_t done)
{
    return stream->slots + done % (SLOTS * STREAM_CHUNK);
}

/* Waits until `*counter` has reached `wanted`. False if it never will. */
static bool await(struct stream *stream, const uint64_t *counter, uint64_t wanted)
{
    pthread_mutex_lock(&stream->lock);
    while (*counter < wanted && !stream->stopped)
        pthread_cond_wait(&stream->changed, &stream->lock);
    bool goes_on = !stream->stopped;
    pthread_mutex_unlock(&stream->lock);
    return goes_on;
}

static void report(struct stream *stream, uint64_t *counter, bool succeeded)
{
    pthread_mutex_lock(&stream->lock);
    *counter += succeeded ? STREAM_CHUNK : 0;
    stream->stopped |= !succeeded;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_broadcast(&stream->changed);
}

static void *compute(void *context)
{
    struct stream *stream = context;
    for (uint64_t done = 0; done < stream->size; done += STREAM_CHUNK) {
        if (!await(stream, &stream->taken, done - min_u64(done, (SLOTS - 1) * STREAM_CHUNK)))
            break;
        bool computed =
            expr_read(stream->expr, slot_at(stream, done),
                      bytes_within(stream->size, done, STREAM_CHUNK), stream->offset + done);
        if (!computed)
            stream->cause = *last_error();
        report(stream, &stream->computed, computed);
    }
    return NULL;
}

static bool take_computed(struct stream *stream, chunk_taker *take, void *context)
{
    for (uint64_t done = 0; done < stream->size; done += STREAM_CHUNK) {
        if (!await(stream, &stream->computed, done + STREAM_CHUNK)) {
            *last_error() = stream->cause;
            return false;
        }
        bool taken = take(context, slot_at(stream, done),
                          bytes_within(stream->size, done, STREAM_CHUNK), done);
        report(stream, &stream->taken, taken);
        if (!taken)
            return false;
    }
    return true;
}

static bool take_alone(const struct stream *stream, chunk_taker *take, void *context)
{
    for (uint64_t done = 0; done < stream->size; done += STREAM_CHUNK) {
        size_t part = bytes_within(stream->size, done, STREAM_CHUNK);
        if (!expr_read(stream->expr, stream->slots, part, stream->offset + done) ||
            !take(context, stream->slots, part, done))
            return false;
    }
    return true;
}

bool expr_stream(const struct expr *expr, uint64_t offset, uint64_t size, chunk_taker *take,
                 void *context)
{
    bool is_long = size >= WORTH_A_THREAD;
    AUTO_FREE char *slots =
        mem_alloc((size_t)(is_long ? SLOTS * STREAM_CHUNK : min_u64(size, STREAM_CHUNK)));
    struct stream stream = {
        expr, offset, size, slots, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t worker;
    if (!slots)
        return false;
    if (!is_long || pthread_create(&worker, NULL, compute, &stream) != 0)
        return take_alone(&stream, take, context);
    bool ok = take_computed(&stream, take, context);
    pthread_join(worker, NULL);
    return ok;
}
