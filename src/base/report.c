#include "base/report.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/terminal.h"
#include "base/text.h"

enum { BAR_WIDTH = 30, NOTICE_MAX = 2 * sizeof last_error()->message };
#define FIRST_REDRAW (300 * MILLISECOND)
#define NEXT_REDRAW (100 * MILLISECOND)

static atomic_bool use_syslog, bar_on_screen, interrupted;
static _Thread_local const struct reporter *current = &process_reporter;
static _Thread_local struct progress_sink *diversion;
static _Thread_local pid_t caller;
static _Thread_local unsigned cancellation_holds;
static _Thread_local struct {
    const char *label;
    uint64_t done, total;
    int64_t redraw_at;
    bool shown;
} work;

static void erase_bar(void)
{
    if (atomic_exchange(&bar_on_screen, false))
        fputs("\r\033[K", stderr);
}

static void print_notice(void *context, const char *line)
{
    erase_bar();
    if (use_syslog) {
        syslog(LOG_NOTICE, "%s", line);
        return;
    }
    /* It needs no memory, which may be what has run out. An escape takes four bytes for one. */
    char text[(size_t)4 * NOTICE_MAX + sizeof "stfs: \n"];
    snprintf(text, sizeof text, "stfs: %s\n", line);
    terminal_print(stderr, text);
}

static void draw_bar(void *context, const char *label, uint64_t done, uint64_t total)
{
    if (done >= total || use_syslog || !isatty(STDERR_FILENO)) {
        erase_bar();
        return;
    }
    double share = (double)done / (double)total;
    size_t filled = (size_t)(share * BAR_WIDTH);
    AUTO_BUF struct buf bar = {0};
    buf_printf(&bar, "\r%s [", label);
    buf_fill(&bar, '#', filled);
    buf_fill(&bar, '-', BAR_WIDTH - filled);
    buf_printf(&bar, "] %3.0f%% of ", share * 100);
    buf_size(&bar, total);
    /* A bar that wrapped could not be drawn over. */
    size_t width = terminal_width(stderr);
    if (!bar.failed)
        fprintf(stderr, "%.*s\033[K", (int)(width ? width : bar.length), bar.data);
    bar_on_screen = true;
}

const struct reporter process_reporter = {print_notice, draw_bar, NULL};

void report_to_syslog(void)
{
    openlog("stfs", LOG_PID, LOG_DAEMON);
    use_syslog = true;
}

void report_redirect(const struct reporter *reporter)
{
    current = reporter ? reporter : &process_reporter;
}

void notice(const char *format, ...)
{
    struct error kept = *last_error();
    char text[NOTICE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    AUTO_BUF struct buf line = {0};
    buf_printable(&line, text);
    current->notice(current->context, buf_ok(&line) ? line.data : "out of memory");
    *last_error() = kept;
}

void notice_last_error(void)
{
    notice("%s", last_error()->message);
}

static bool command_is_cancelled(void)
{
    if (cancellation_holds)
        return false;
    if (interrupted)
        return true;
    return current->has_cancelled && current->has_cancelled(current->context);
}

bool work_is_cancelled(void)
{
    if (command_is_cancelled())
        return true;
    return caller > 0 && !cancellation_holds && thread_is_killed(caller);
}

pid_t work_caller(void)
{
    return caller;
}

void work_set_caller(pid_t thread)
{
    caller = thread;
}

void work_hold_cancellation(void)
{
    cancellation_holds++;
}

void work_allow_cancellation(void)
{
    assert(cancellation_holds);
    cancellation_holds--;
}

void progress_begin(const char *label, uint64_t total)
{
    work.label = label;
    work.done = 0;
    work.total = total;
    work.redraw_at = clock_steady() + FIRST_REDRAW;
}

struct progress_sink *progress_divert(struct progress_sink *sink)
{
    struct progress_sink *before = diversion;
    diversion = sink;
    return before;
}

bool progress_add(uint64_t amount)
{
    if (diversion)
        return diversion->add(diversion, amount) || FAIL(EINTR, "interrupted");
    work.done += amount;
    if (work.done < work.total && clock_steady() >= work.redraw_at) {
        current->progress(current->context, work.label, work.done, work.total);
        work.redraw_at = clock_steady() + NEXT_REDRAW;
        work.shown = true;
    }
    return !command_is_cancelled() || FAIL(EINTR, "interrupted");
}

void progress_end(void)
{
    if (work.shown)
        current->progress(current->context, work.label, work.total, work.total);
    work.total = 0;
    work.shown = false;
}

static void note_interrupt(int number)
{
    interrupted = true;
}

void handle_stop_signals(void (*handler)(int), int flags)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | flags}, before;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
}

bool work_check_wanted(void)
{
    return !work_is_cancelled() || FAIL(EINTR, "interrupted");
}

void progress_catch_interrupts(void)
{
    handle_stop_signals(note_interrupt, 0);
}
