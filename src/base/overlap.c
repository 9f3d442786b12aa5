#include "base/overlap.h"

#include <stdatomic.h>

#include "base/process.h"

/* A few files are not worth a thread, and a server takes only so many requests. */
enum { FILES_FOR_A_THREAD = 4, THREADS_MAX = 16 };

struct overlap {
    void (*fetch)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *fetch_all(void *context)
{
    struct overlap *overlap = context;
    for (size_t index; (index = overlap->next++) < overlap->count;)
        overlap->fetch(overlap->context, index);
    return NULL;
}

void overlap_waits(size_t count, void (*fetch)(void *context, size_t index), void *context)
{
    struct overlap overlap = {fetch, context, count};
    pthread_t threads[THREADS_MAX];
    size_t wanted = (size_t)min_u64(div_round_up(count, FILES_FOR_A_THREAD), THREADS_MAX);
    size_t started = 0;
    /* A thread that does not start only costs time. */
    while (started + 1 < wanted && thread_start(&threads[started], fetch_all, &overlap))
        started++;
    fetch_all(&overlap);
    while (started)
        pthread_join(threads[--started], NULL);
}
