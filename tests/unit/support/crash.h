/* Playing a tape back as far as a crash. */
#pragma once

#include "support/tape.h"

/* What becomes of the changes that were not yet safe. */
enum loss {
    KILLED, /* the process died, but the machine stayed up */
    KEEP_ALL,
    DROP_ALL,
    DROP_ONE, /* the one that `choice` counts to */
    KEEP_ONE,
    DROP_SOME, /* by the seed in `choice`; writes are torn too */
};

struct crash {
    size_t step; /* how many events came before it */
    enum loss loss;
    uint64_t choice;
};

size_t count_unsafe_events(const struct tape *tape, size_t step);
/* The same for two crashes that leave the same files. */
uint64_t crash_digest(const struct tape *tape, struct crash crash);
/* Makes the working folder, and the boot id, what the crash leaves. */
void crash_restore(struct tape *tape, struct crash crash);
