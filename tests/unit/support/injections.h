/* Every way in which the fault tests fail a call. */
#pragma once

#include "support/seam.h"

static const struct injection injections[] = {
    {"EIO once", IO_ERROR},
    {"EIO from then on", IO_ERROR, true},
    {"ENOSPC once", DISK_FULL},
    {"ENOSPC from then on", DISK_FULL, true},
    {"a short write once", SHORT_WRITE},
    {"short writes from then on", SHORT_WRITE, true},
    {"a torn write once", TORN_WRITE},
    {"a torn write, and none after it", TORN_WRITE, true},
    {"a lost reply", LOST_REPLY},
    {"no memory once", OUT_OF_MEMORY},
    {"no memory from then on", OUT_OF_MEMORY, true},
};
