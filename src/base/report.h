/* Notices and progress for the user, wherever the user is: a terminal, syslog or a client. */
#pragma once

#include "base/error.h"

struct reporter {
    void (*notice)(void *context, const char *line);
    /* `done == total` ends the bar. */
    void (*progress)(void *context, const char *label, uint64_t done, uint64_t total);
    void *context;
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
/* Fails once the user has interrupted, so that long work stops and cleans up. */
MUST_CHECK bool progress_add(uint64_t amount);
void progress_end(void);

/* Makes SIGINT, SIGTERM and SIGHUP fail progress_add() instead of ending the process. */
void progress_catch_interrupts(void);
