#include "vfs/habits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/report.h"

/* A loop over files goes on within this time, and the next command that is typed does not. */
#define MEMORY_TIME (2 * SECOND)
/*
 * A wrong guess costs small reads eight times their time, and large ones twice. So a program's
 * first file is cached, unless its second copy would take much memory.
 */
#define LARGEST_GUESS (256 * MIB)
/* The kernel's first request is a few times the program's, and this large for all but small ones.
 */
#define FULL_READ_AHEAD (128 * KIB)
enum { READS_TO_JUDGE = 32, OPENS_BETWEEN_CHECKS = 64 };

bool habits_begin(struct habits *habits, struct reading *reading, uint64_t size)
{
    /* A program goes by its name, since a shell's loop starts a process for each file. */
    uint64_t program = hash_string(process_of_thread(work_caller()).name, 0);
    struct habit *habit = &habits->entries[program % COUNT_OF(habits->entries)];
    bool is_same = atomic_exchange(&habit->program, program) == program;
    reading->habit = habit;
    reading->is_guess = !is_same || clock_steady() >= habit->known_until;
    if (reading->is_guess) {
        habit->known_until = 0;
        habit->opens = 0;
    }
    /* The page cache hides the size of the reads, so now and then a file goes without it. */
    bool is_check = ++habit->opens % OPENS_BETWEEN_CHECKS == 0;
    reading->is_cached =
        reading->is_guess ? size <= LARGEST_GUESS : habit->reads_small && !is_check;
    return reading->is_cached;
}

void habits_note_read(struct reading *reading, size_t size)
{
    struct habit *habit = reading->habit;
    if (!habit)
        return;
    uint64_t requests = atomic_fetch_add(&reading->requests, 1) + 1;
    uint64_t bytes = atomic_fetch_add(&reading->bytes, size) + size;
    if (!reading->is_cached && (requests >= READS_TO_JUDGE || bytes / requests >= SMALL_READ))
        habit->reads_small = bytes / requests < SMALL_READ;
    else if (reading->is_cached && reading->is_guess && requests == 1)
        habit->reads_small = size < FULL_READ_AHEAD;
    else if (!reading->is_cached)
        return;
    habit->known_until = clock_steady() + MEMORY_TIME;
}
