#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/report.h"
#include "cli/cli.h"
#include "cli/helpers.h"
#include "cli/suggest.h"

static const struct command *const commands[] = {
    &mount_command,   &umount_command, &status_command, &commit_command,
    &discard_command, &cast_command,   &check_command,  &diff_command,
    &convert_command, &unpack_command, &pack_command,
};

static void print_overview(FILE *stream)
{
    fputs("stfs mounts a safetensors model as a directory: each tensor is NAME.bin and NAME.json.\n"
          "Edits are staged, and unmounting saves them atomically.\n\nUsage:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  stfs %s\n      %s\n", commands[i]->synopsis, commands[i]->summary);
    fprintf(stream, "\n%s\n`stfs COMMAND --help` explains each of the others.\n",
            mount_command.help);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (str_eq(name, commands[i]->name))
            return commands[i];
    return NULL;
}

/* Without a command, the first operand is a source, unless it looks like a mistyped command. */
static bool check_for_typo(const struct invocation *invocation)
{
    const char *word = invocation->operands.items[0];
    struct suggestion suggestion = {0};
    if (path_exists(word))
        return true;
    for (size_t i = COUNT_OF(commands); i--;)
        suggest(&suggestion, word, commands[i]->name);
    if (suggestion.word && str_eq(suggestion.word, word))
        return FAIL(EINVAL, "the command comes first: stfs %s ...", word);
    return !suggestion.word ||
           FAIL(EINVAL, "\"%s\" is neither a command nor a file; did you mean `stfs %s`?", word,
                suggestion.word);
}

static bool check_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    size_t count = invocation->operands.count;
    if (count > command->max_operands)
        return FAIL(EINVAL, "unexpected argument \"%s\" (put a path with spaces in quotes)",
                    invocation->operands.items[command->max_operands]);
    return count >= command->min_operands || FAIL(EINVAL, "an argument is missing");
}

static enum exit_status run(struct invocation *invocation, char **arguments)
{
    const struct command *named = *arguments ? find_command(*arguments) : NULL;
    const struct command *command = invocation->command = named ? named : &mount_command;
    if (!*arguments) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    bool parsed = parse_arguments(invocation, arguments + (named != NULL));
    if (parsed && invocation->version) {
        printf("stfs %s\nlibfuse %s\n", STFS_VERSION, session_library_version());
        return EXIT_OK;
    }
    if (parsed && (invocation->help || str_eq(*arguments, "help"))) {
        if (!named && invocation->operands.count > 1)
            named = find_command(invocation->operands.items[1]);
        if (named)
            printf("Usage: stfs %s\n\n%s\n\n%s", named->synopsis, named->summary, named->help);
        else
            print_overview(stdout);
        return EXIT_OK;
    }
    if (parsed && !named && invocation->operands.count && !check_for_typo(invocation))
        return exit_with(EXIT_USAGE);
    if (parsed && check_operands(invocation))
        return command == &mount_command ? run_listed_mount(invocation) : command->run(invocation);
    notice_last_error();
    fprintf(stderr, "Usage: stfs %s\nTry `stfs %s --help`.\n", command->synopsis, command->name);
    return EXIT_USAGE;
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
    invocation_free(&invocation);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status <= EXIT_FINDINGS) {
        notice("cannot write to standard output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    return (int)status;
}
