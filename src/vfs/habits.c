#include "vfs/habits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/report.h"

/* A loop over files goes on within this time, and the next command that is typed does not. */
#define MEMORY_TIME (2 * SECOND)
enum { READS_TO_JUDGE = 32, OPENS_BETWEEN_CHECKS = 64 };

bool habits_begin(struct habits *habits, struct reading *reading)
{
    /* A program goes by its name, since a shell's loop starts a process for each file. */
    uint64_t program = hash_string(process_of_thread(work_caller()).name, 0);
    struct habit *habit = &habits->entries[program % COUNT_OF(habits->entries)];
    if (atomic_exchange(&habit->program, program) != program)
        habit->reads_small_until = 0;
    /* The page cache hides the size of the reads, so now and then a file goes without it. */
    if (++habit->opens % OPENS_BETWEEN_CHECKS == 0 || clock_steady() >= habit->reads_small_until) {
        habit->reads_small_until = 0;
        habit->opens = 0;
    }
    reading->habit = habit;
    reading->is_cached = habit->reads_small_until;
    return reading->is_cached;
}

void habits_note_read(struct reading *reading, size_t size)
{
    if (!reading->habit)
        return;
    uint64_t requests = atomic_fetch_add(&reading->requests, 1) + 1;
    uint64_t bytes = atomic_fetch_add(&reading->bytes, size) + size;
    if (reading->is_cached || (requests >= READS_TO_JUDGE && bytes / requests < SMALL_READ))
        reading->habit->reads_small_until = clock_steady() + MEMORY_TIME;
    else if (requests >= READS_TO_JUDGE)
        reading->habit->reads_small_until = 0;
}
