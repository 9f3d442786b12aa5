/* The pool of threads: a job ends as it would on one thread, with any number of them. */
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "base/pool.h"
#include "base/processors.h"
#include "base/report.h"
#include "support/harness.h"
#include "support/seam.h"
#include "tensor/measure.h"

static const unsigned thread_counts[] = {1, 2, 7};
enum { TASKS = 300, FIRST_FAILURE = 100 };

static bool count_run(void *context, uint64_t index)
{
    ((atomic_uint *)context)[index]++;
    return true;
}

static bool run_inner_job(void *context, uint64_t index)
{
    return parallel_for(TASKS, count_run, context);
}

START_TEST(each_task_runs_once_also_in_nested_jobs)
{
    atomic_uint runs[TASKS] = {0};
    pool_set_threads(thread_counts[_i]);
    SUCCEEDS(parallel_for(20, run_inner_job, runs));
    for (size_t i = 0; i < TASKS; i++)
        REQUIRE(runs[i] == 20);
}
END_TEST

static bool meet_others(void *context, uint64_t index)
{
    pthread_barrier_wait(context);
    return true;
}

/* It never returns unless that many tasks run at once. */
static bool gather_threads(unsigned count)
{
    pthread_barrier_t barrier;
    return pthread_barrier_init(&barrier, NULL, count) == 0 &&
           parallel_for(count, meet_others, &barrier);
}

static bool note_thread(void *context, uint64_t index)
{
    static _Thread_local bool is_counted;
    *(atomic_uint *)context += !is_counted;
    is_counted = true;
    sched_yield();
    return true;
}

START_TEST(as_many_threads_work_as_were_asked_for_and_no_more)
{
    atomic_uint seen = 0;
    pool_set_threads(thread_counts[_i]);
    SUCCEEDS(gather_threads(thread_counts[_i]) && parallel_for(TASKS, note_thread, &seen));
    ck_assert_uint_le(seen, thread_counts[_i]);
}
END_TEST

START_TEST(the_child_of_a_fork_starts_its_own_threads)
{
    int status;
    pool_set_threads(3);
    SUCCEEDS(gather_threads(3));
    pid_t child = fork();
    if (child == 0)
        _exit(gather_threads(3) ? EXIT_SUCCESS : EXIT_FAILURE);
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    ck_assert_int_eq(status, 0);
}
END_TEST

static bool fail_late(void *context, uint64_t index)
{
    return count_run(context, index) &&
           (index < FIRST_FAILURE || FAIL(EIO, "task %" PRIu64 " failed", index));
}

START_TEST(a_job_has_the_error_of_its_lowest_failing_task)
{
    pool_set_threads(thread_counts[_i]);
    for (int round = 0; round < 50; round++) {
        atomic_uint runs[TASKS] = {0};
        FAILS_WITH(parallel_for(TASKS, fail_late, runs), "task 100 failed");
        for (size_t i = 0; i <= FIRST_FAILURE; i++)
            REQUIRE(runs[i] == 1);
    }
}
END_TEST

static bool has_cancelled(void *context)
{
    return *(atomic_bool *)context;
}

static bool work_until_cancelled(void *context, uint64_t index)
{
    *(atomic_bool *)context = true;
    while (progress_add(1))
        sched_yield();
    return false;
}

START_TEST(cancelling_the_waiting_thread_stops_every_task)
{
    atomic_bool cancelled = false;
    struct reporter reporter = {.context = &cancelled, .has_cancelled = has_cancelled};
    report_redirect(&reporter);
    pool_set_threads(thread_counts[_i]);
    FAILS_WITH(parallel_for(TASKS, work_until_cancelled, &cancelled), "interrupted");
    ck_assert_int_eq(last_error()->code, EINTR);
}
END_TEST

enum { WINDOW = 8 };

static bool put_index(void *context, uint64_t index)
{
    ((uint64_t *)context)[index % WINDOW] = index;
    return index != FIRST_FAILURE || FAIL(EIO, "the one that fails");
}

START_TEST(a_window_keeps_its_results_through_jumps_and_failures)
{
    uint64_t places[WINDOW], random = 1, first = 0;
    struct job job = {put_index, places, TASKS, WINDOW};
    pool_set_threads(thread_counts[_i]);
    job_begin(&job, 0);
    for (int round = 0; round < 5000; round++) {
        bool jumps = first == TASKS || !random_below(&random, 20);
        first = jumps ? random_below(&random, TASKS) : first + random_below(&random, 2);
        uint64_t end = min_u64(first + 1 + random_below(&random, WINDOW), TASKS);
        job_move(&job, first);
        bool succeeded = job_await(&job, end);
        REQUIRE(succeeded == (first > FIRST_FAILURE || end <= FIRST_FAILURE));
        for (uint64_t index = first; succeeded && index < end; index++)
            REQUIRE(places[index % WINDOW] == index);
    }
    job_end(&job);
}
END_TEST

static bool read_floats(void *context, void *data, size_t size, uint64_t offset)
{
    float *values = data;
    for (uint64_t i = 0, random = offset; i < size / sizeof *values; i++)
        values[i] = (float)random_below(&random, 1 << 20) / 3e5F - 1;
    return true;
}

static bool measure_floats(struct stats *stats)
{
    static const uint64_t count = 1100001;
    struct spec spec = {&dtypes[DTYPE_F32], &count, 1};
    *stats = (struct stats){0};
    return measure_stats(&(struct tensor_reader){&spec, {read_floats, NULL, 4 * count}}, stats);
}

START_TEST(a_scan_gives_the_sums_of_one_thread_or_runs_out_of_memory)
{
    struct stats expected, found;
    pool_set_threads(1);
    SUCCEEDS(measure_floats(&expected));
    pool_set_threads(thread_counts[_i]);
    bool struck = true;
    for (size_t nth = 0; struck; nth++) {
        seam_arm((struct injection){"no memory", OUT_OF_MEMORY}, nth);
        bool measured = measure_floats(&found);
        struck = seam_disarm();
        REQUIRE(measured != struck && (measured || last_error()->code == ENOMEM));
    }
    REQUIRE(found.mean == expected.mean && found.std == expected.std && found.l2 == expected.l2);
}
END_TEST

static void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

START_TEST(the_tightest_quota_of_a_cgroup_and_those_above_it_counts)
{
    static const struct {
        const char *cgroups;
        unsigned processors;
    } cases[] = {
        {"0::/\n", UINT_MAX},
        {"0::/a\n", 3},
        {"0::/a/b\n", 3},
        {"4:cpu,cpuacct:/container\n0::/a\n", 2},
        {"4:cpuset:/container\n", UINT_MAX},
        {"4:cpu,cpuacct:/elsewhere\n", UINT_MAX},
    };
    AUTO_BUF struct buf mounts = {0};
    char here[PATH_MAX];
    REQUIRE(getcwd(here, sizeof here));
    REQUIRE(!mkdir("v1", 0700) && !mkdir("v2", 0700) && !mkdir("v2/a", 0700) &&
            !mkdir("v2/a/b", 0700));
    write_text("v2/a/cpu.max", "250000 100000\n");
    write_text("v2/a/b/cpu.max", "max 100000\n");
    write_text("v1/cpu.cfs_quota_us", "100000\n");
    write_text("v1/cpu.cfs_period_us", "50000\n");
    buf_printf(&mounts, "30 1 0:26 / %s/v2 rw - cgroup2 cgroup2 rw\n", here);
    buf_printf(&mounts, "31 1 0:27 /container %s/v1 rw - cgroup cgroup rw,cpu,cpuacct\n", here);
    write_text("mountinfo", mounts.data);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        describe_case("%s", cases[i].cgroups);
        write_text("cgroup", cases[i].cgroups);
        REQUIRE(processors_by_quota("cgroup", "mountinfo") == cases[i].processors);
    }
}
END_TEST

START_TEST(the_default_follows_the_affinity)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    ck_assert_uint_eq(pool_threads(), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    const int counts = COUNT_OF(thread_counts);
    tcase_add_loop_test(tests, each_task_runs_once_also_in_nested_jobs, 0, counts);
    tcase_add_loop_test(tests, as_many_threads_work_as_were_asked_for_and_no_more, 0, counts);
    tcase_add_loop_test(tests, a_job_has_the_error_of_its_lowest_failing_task, 0, counts);
    tcase_add_loop_test(tests, cancelling_the_waiting_thread_stops_every_task, 0, counts);
    tcase_add_loop_test(tests, a_window_keeps_its_results_through_jumps_and_failures, 0, counts);
    tcase_add_loop_test(tests, a_scan_gives_the_sums_of_one_thread_or_runs_out_of_memory, 0,
                        counts);
    tcase_add_test(tests, the_child_of_a_fork_starts_its_own_threads);
    tcase_add_test(tests, the_tightest_quota_of_a_cgroup_and_those_above_it_counts);
    tcase_add_test(tests, the_default_follows_the_affinity);
}
