/* Times as nanoseconds in one integer. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND ((int64_t)1000000)
#define SECOND (1000 * MILLISECOND)

/* Saturates outside the years 1678 to 2262. */
static inline int64_t time_from_spec(struct timespec time)
{
    if (time.tv_sec >= INT64_MAX / SECOND || time.tv_sec <= INT64_MIN / SECOND)
        return time.tv_sec > 0 ? INT64_MAX : INT64_MIN + SECOND;
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec time_to_spec(int64_t time)
{
    int64_t fraction = (time % SECOND + SECOND) % SECOND;
    return (struct timespec){(time_t)((time - fraction) / SECOND), (long)fraction};
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return time_from_spec(now);
}

static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_REALTIME);
}

static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline void clock_sleep(int64_t duration)
{
    struct timespec time = time_to_spec(duration);
    nanosleep(&time, NULL);
}
