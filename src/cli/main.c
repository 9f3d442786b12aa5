#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/report.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/helpers.h"
#include "cli/judge.h"
#include "cli/target.h"

/* The value that `meta` prints for a key, such as a template, keeps its lines as JSON does. */
static bool prints_data(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const struct request *request = &invocation->request;
    return request->json ||
           (command->only_reads && command->only_reads(request) && invocation->operands.count > 1);
}

static enum exit_status run(struct invocation *invocation, char **arguments)
{
    const struct command *named = *arguments ? find_command(*arguments) : NULL;
    const struct command *command = invocation->command = named ? named : &mount_command;
    if (!*arguments) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (str_eq(*arguments, COMPLETE_FLAG))
        return complete(arguments + 1);
    bool parsed = parse_arguments(invocation, arguments + (named != NULL));
    if (parsed && invocation->version) {
        printf("stfs %s\nlibfuse %s\n", STFS_VERSION, session_library_version());
        return EXIT_OK;
    }
    if (parsed && (invocation->help || str_eq(*arguments, "help"))) {
        if (!named && invocation->operands.count > 1)
            named = find_command(invocation->operands.items[1]);
        if (named)
            print_help(named);
        else
            print_overview(stdout);
        return EXIT_OK;
    }
    struct error parse_error = *last_error();
    if (!named && invocation->operands.count && !check_for_typo(&invocation->operands))
        return exit_with(EXIT_USAGE);
    *last_error() = parse_error;
    if (!parsed || !make_request(invocation)) {
        notice_last_error();
        print_usage(command);
        return EXIT_USAGE;
    }
    if (prints_data(invocation))
        terminal_pass_output();
    enum exit_status verdict = judge_options(invocation);
    if (verdict != EXIT_OK)
        return verdict;
    return command->run ? command->run(invocation) : run_on_target(invocation);
}

/* Every shard stays open, so that a model can still be saved after its files were replaced. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    /* If this fails and it matters, opening the shard that is one too many says so. */
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int count, char **arguments)
{
    struct invocation invocation = {0};
    raise_descriptor_limit();
    /* A file size limit should fail a write, not end the process in the middle of a commit. */
    signal(SIGXFSZ, SIG_IGN);
    if (count > 0 && is_helper_name(arguments[0]))
        return run_helper(count, arguments);
    enum exit_status status = run(&invocation, arguments + (count > 0));
    /* That fails, as it should, once the folder has a model. */
    if (invocation.claimed_folder)
        rmdir(invocation.claimed_folder);
    invocation_free(&invocation);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status <= EXIT_FINDINGS) {
        notice("cannot write to standard output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    return (int)status;
}
