/* Notices and progress for the user, wherever the user is: a terminal, syslog or a client. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct reporter {
    void (*notice)(void *context, const char *line);
    /* `done == total` ends the bar. */
    void (*progress)(void *context, const char *label, uint64_t done, uint64_t total);
    void *context;
    bool (*has_cancelled)(void *context); /* NULL if this user cannot */
};

/* Standard error, or syslog after report_to_syslog(). */
extern const struct reporter process_reporter;
void report_to_syslog(void);

/* Sends this thread's reports to `reporter`; NULL sends them to the process's again. */
void report_redirect(const struct reporter *reporter);

/* One line. Control characters in it are escaped, so names from a model are safe to pass. */
void notice(const char *format, ...) PRINTF(1);
void notice_last_error(void);

/* One piece of long work at a time on each thread. Outside one, progress_add() shows nothing. */
void progress_begin(const char *label, uint64_t total);
/* Fails with EINTR once the command is cancelled, so that long work stops and cleans up. */
MUST_CHECK bool progress_add(uint64_t amount);
void progress_end(void);

/* Takes the progress of a task of the pool, and says whether the task should go on. */
struct progress_sink {
    bool (*add)(struct progress_sink *sink, uint64_t amount);
};
/* Sends this thread's progress_add() there, or with NULL to its own work. Returns the last sink. */
struct progress_sink *progress_divert(struct progress_sink *sink);

/* For SIGINT, SIGTERM and SIGHUP, but not one that is ignored. The flags are sigaction()'s. */
void handle_stop_signals(void (*handler)(int), int flags);
/* Makes those fail progress_add() instead of ending the process. */
void progress_catch_interrupts(void);

/*
 * Whether nobody wants this thread's work any more: its command was interrupted or has gone, or the
 * caller of its FUSE request has been killed. A signal that the caller survives does not count.
 * For a request it reads /proc, so ask while waiting, and not for every write.
 */
bool work_is_cancelled(void);
/* Fails with EINTR if so. */
MUST_CHECK bool work_check_wanted(void);
/* This thread now serves a FUSE request of `thread`, or with 0, one that must be seen through. */
void work_set_caller(pid_t thread);
pid_t work_caller(void);
/* Nothing cancels this thread's work between these two, for a stretch that has no way back. */
void work_hold_cancellation(void);
void work_allow_cancellation(void);
