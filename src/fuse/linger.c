/*
 * Waking a sleeping thread can cost more than a whole request, above all in a virtual machine. So
 * while requests follow each other closely, one thread stays awake for a moment after its reply.
 */
#include "fuse/internal.h"

#include <poll.h>
#include <sched.h>

#include "base/clock.h"

#define LINGER_TIME (MILLISECOND / 10)
/* A request after a longer pause is no sign that another will follow. */
#define BUSY_INTERVAL MILLISECOND

void linger(struct session *session)
{
    int64_t now = clock_steady();
    int64_t previous_reply = atomic_exchange(&session->last_reply, now);
    if (now - previous_reply > BUSY_INTERVAL)
        return;
    bool another_lingers = atomic_exchange(&session->lingering, true);
    if (another_lingers)
        return;
    struct pollfd device = {.fd = fuse_session_fd(session->fuse), .events = POLLIN};
    /* Yielding gives the processor to anyone with real work, the caller included. */
    while (poll(&device, 1, 0) == 0 && clock_steady() - now < LINGER_TIME)
        sched_yield();
    session->lingering = false;
}
