/* A stopped child stands in for a caller that waits in the kernel: its signals stay pending. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/report.h"
#include "support/harness.h"

static void survive(int number)
{
}

/* It handles SIGINT, ignores SIGHUP and blocks SIGUSR1. */
static pid_t start_stopped_child(void)
{
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (!child) {
        sigset_t blocked;
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGUSR1);
        sigprocmask(SIG_SETMASK, &blocked, NULL);
        signal(SIGINT, survive);
        signal(SIGHUP, SIG_IGN);
        signal(SIGTERM, SIG_DFL);
        raise(SIGSTOP);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    return child;
}

START_TEST(only_a_fatal_signal_cancels_a_request)
{
    static const int survived[] = {SIGINT, SIGHUP, SIGUSR1, SIGWINCH, SIGCHLD, SIGTSTP};
    pid_t child = start_stopped_child();
    work_set_caller(child);
    for (size_t i = 0; i < COUNT_OF(survived); i++)
        kill(child, survived[i]);
    bool after_survived = work_is_cancelled();
    kill(child, SIGTERM);
    bool after_fatal = work_is_cancelled();
    bool progress_goes_on = progress_add(1);
    work_hold_cancellation();
    bool while_held = work_is_cancelled();
    work_allow_cancellation();
    work_set_caller(0);
    bool without_caller = work_is_cancelled();
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    ck_assert(!after_survived);
    ck_assert(after_fatal);
    ck_assert(progress_goes_on);
    ck_assert(!while_held);
    ck_assert(!without_caller);
}
END_TEST

static bool read_flag(void *context)
{
    return *(bool *)context;
}

START_TEST(a_cancelled_command_fails_its_progress)
{
    bool cancelled = false;
    struct reporter client = process_reporter;
    client.context = &cancelled;
    client.has_cancelled = read_flag;
    report_redirect(&client);
    ck_assert(!work_is_cancelled() && progress_add(1));
    cancelled = true;
    ck_assert(work_is_cancelled() && !progress_add(1));
    ck_assert_int_eq(last_error()->code, EINTR);
    report_redirect(NULL);
    ck_assert(!work_is_cancelled());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_a_fatal_signal_cancels_a_request);
    tcase_add_test(tests, a_cancelled_command_fails_its_progress);
}
