#include "expr/stream.h"

#include <pthread.h>

/* Some kinds compute in bursts, which these must outlast. */
enum { SLOTS = 8 };
/* A shorter range is done before a thread would pay off. */
#define WORTH_A_THREAD (4 * RELAY_CHUNK)

struct relay {
    const struct bytes *bytes;
    uint64_t offset, size;
    char *slots;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t computed, taken; /* bytes */
    bool stopped;             /* by a failure on either side */
    struct error cause;       /* of the worker's */
};

static char *slot_at(const struct relay *relay, uint64_t done)
{
    return relay->slots + done % (SLOTS * RELAY_CHUNK);
}

/* Waits until `*counter` has reached `wanted`. False if it never will. */
static bool await(struct relay *relay, const uint64_t *counter, uint64_t wanted)
{
    pthread_mutex_lock(&relay->lock);
    while (*counter < wanted && !relay->stopped)
        pthread_cond_wait(&relay->changed, &relay->lock);
    bool goes_on = !relay->stopped;
    pthread_mutex_unlock(&relay->lock);
    return goes_on;
}

static void report(struct relay *relay, uint64_t *counter, bool succeeded)
{
    pthread_mutex_lock(&relay->lock);
    *counter += succeeded ? RELAY_CHUNK : 0;
    relay->stopped |= !succeeded;
    pthread_mutex_unlock(&relay->lock);
    pthread_cond_broadcast(&relay->changed);
}

static void *compute(void *context)
{
    struct relay *relay = context;
    for (uint64_t done = 0; done < relay->size; done += RELAY_CHUNK) {
        if (!await(relay, &relay->taken, done - min_u64(done, (SLOTS - 1) * RELAY_CHUNK)))
            break;
        bool computed =
            bytes_read(relay->bytes, slot_at(relay, done),
                       bytes_within(relay->size, done, RELAY_CHUNK), relay->offset + done);
        if (!computed)
            relay->cause = *last_error();
        report(relay, &relay->computed, computed);
    }
    return NULL;
}

static bool take_computed(struct relay *relay, chunk_taker *take, void *context)
{
    for (uint64_t done = 0; done < relay->size; done += RELAY_CHUNK) {
        if (!await(relay, &relay->computed, done + RELAY_CHUNK)) {
            *last_error() = relay->cause;
            return false;
        }
        bool taken =
            take(context, slot_at(relay, done), bytes_within(relay->size, done, RELAY_CHUNK), done);
        report(relay, &relay->taken, taken);
        if (!taken)
            return false;
    }
    return true;
}

static bool take_alone(const struct relay *relay, chunk_taker *take, void *context)
{
    for (uint64_t done = 0; done < relay->size; done += RELAY_CHUNK) {
        size_t part = bytes_within(relay->size, done, RELAY_CHUNK);
        if (!bytes_read(relay->bytes, relay->slots, part, relay->offset + done) ||
            !take(context, relay->slots, part, done))
            return false;
    }
    return true;
}

bool bytes_relay(const struct bytes *bytes, uint64_t offset, uint64_t size, chunk_taker *take,
                 void *context)
{
    bool is_long = size >= WORTH_A_THREAD;
    AUTO_FREE char *slots =
        mem_alloc((size_t)(is_long ? SLOTS * RELAY_CHUNK : min_u64(size, RELAY_CHUNK)));
    struct relay relay = {
        bytes, offset, size, slots, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t worker;
    if (!slots)
        return false;
    if (!is_long || pthread_create(&worker, NULL, compute, &relay) != 0)
        return take_alone(&relay, take, context);
    bool ok = take_computed(&relay, take, context);
    pthread_join(worker, NULL);
    return ok;
}
