#include "workspace/readers.h"

#include "base/clock.h"
#include "workspace/internal.h"

enum { BARRED = -1 };

/* The kernel reports a file's last close only after `close` has returned. */
#define PATIENCE (250 * MILLISECOND)

bool readers_enter(struct workspace *ws)
{
    for (;;) {
        int count = ws->readers;
        if (count == BARRED) {
            if (!workspace_await_gate(ws))
                return false;
            workspace_leave_gate(ws);
        } else if (atomic_compare_exchange_weak(&ws->readers, &count, count + 1)) {
            return true;
        }
    }
}

void readers_leave(struct workspace *ws)
{
    assert(ws->readers > 0);
    ws->readers--;
}

bool readers_bar(struct workspace *ws)
{
    assert(thread_has_gate());
    int64_t deadline = clock_steady() + PATIENCE;
    while (!atomic_compare_exchange_strong(&ws->readers, &(int){0}, BARRED)) {
        if (clock_steady() > deadline)
            return FAIL(EBUSY, "a process has a file of the mount open or mapped");
        clock_sleep(MILLISECOND);
    }
    return true;
}

void readers_admit(struct workspace *ws)
{
    atomic_compare_exchange_strong(&ws->readers, &(int){BARRED}, 0);
}
