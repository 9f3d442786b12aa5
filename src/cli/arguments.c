/* Operands and flags. A command names the flags that it takes in its `flags`. */
#include "cli/options.h"
#include "cli/suggest.h"
#include "cli/values.h"

static const struct flag {
    const char *name;
    char letter;
    struct setting setting;
} flags[] = {
    {"--help", 'h', SETS(as_true, help)},
    {"--version", 'V', SETS(as_true, version)},
    {"--foreground", 'f', SETS(as_true, foreground)},
    {"--debug", 'd', SETS(as_true, session.debug)},
    {"--single-thread", 's', SETS(as_true, session.single_thread)},
    {"--read-only", 'r', SETS(as_true, model.read_only)},
    {"--json", 0, SETS(as_true, json)},
    {"--fold", 0, SETS(as_true, fold)},
    {"--no-fold", 0, SETS(as_true, no_fold)},
    {"--depth", 0, SETS_AND_MARKS(as_count, depth, has_depth)},
    {"--stats", 0, SETS(as_true, stats)},
    {"--sort", 0, SETS(as_true, sort)},
    {"--dtype", 0, SETS(as_text, dtype)},
    {"--force", 0, SETS(as_true, request.force)},
    {"--discard", 0, SETS(as_true, request.discard)},
    {"--keep", 0, SETS(as_true, request.keep)},
    {"--values", 0, SETS(as_true, values)},
    {"--dry-run", 'n', SETS(as_true, request.dry_run)},
    {"--only", 0, SETS(as_texts, request.globs)},
    {"--except", 0, SETS(as_texts, request.excepts)},
    {"--axis", 0, SETS_AND_MARKS(as_text, request.axis, request.has_axis)},
    {"--lora", 0, SETS(as_texts, request.merge.adapters)},
    {"--method", 0, SETS(as_texts, request.merge.methods)},
    {"--weight", 0, SETS(as_texts, request.merge.weights)},
    {"--base", 0, SETS(as_texts, request.merge.bases)},
    {"--density", 0, SETS(as_texts, request.merge.densities)},
    {"--to", 0, SETS_AND_MARKS(as_count, request.to_step, request.has_to_step)},
};

static bool takes_flag(const struct command *command, const struct flag *flag)
{
    if (has_word("--help --version", flag->name))
        return true;
    return command->flags && has_word(command->flags, flag->name);
}

/* Finds a flag by its letter, or if that is 0, by the name that is `typed`. */
static const struct flag *find_flag(const struct command *command, const char *typed, char letter)
{
    struct suggestion suggestion = {0};
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!takes_flag(command, flag))
            continue;
        if (letter ? letter == flag->letter : str_eq(typed, flag->name))
            return flag;
        suggest(&suggestion, typed, flag->name);
    }
    error_set(EINVAL, "unknown option %s", typed);
    if (suggestion.word)
        error_append("did you mean %s?", suggestion.word);
    return NULL;
}

/* A flag that needs a value and has none `attached` takes the next argument, whatever it is. */
static bool set_flag(struct invocation *invocation, const struct flag *flag, const char *attached,
                     char ***next)
{
    if (flag->setting.mark && *(bool *)((char *)invocation + flag->setting.mark))
        return FAIL(EINVAL, "%s is given twice", flag->name);
    const char *value = attached;
    if (!value && flag->setting.kind->takes != TAKES_NOTHING && **next)
        value = *(*next)++;
    if (!setting_apply(flag->setting, invocation, value))
        return FAIL_IN("%s", flag->name);
    return true;
}

/* One argument such as --json or --name=value. `*next` is the argument after it. */
static bool parse_word(struct invocation *invocation, const char *argument, char ***next)
{
    size_t length = strcspn(argument, "=");
    const char *name = arena_copy(&invocation->arena, argument, length);
    if (!name)
        return false;
    const struct flag *flag = find_flag(invocation->command, name, 0);
    if (!flag)
        return false;
    return set_flag(invocation, flag, argument[length] ? argument + length + 1 : NULL, next);
}

/* One argument such as -f, -fs, -o or -otree. */
static bool parse_letters(struct invocation *invocation, const char *argument, char ***next)
{
    for (const char *letter = argument + 1; *letter; letter++) {
        const char *rest = letter[1] ? letter + 1 : NULL;
        if (*letter == 'o') {
            if (!rest && !**next)
                return FAIL(EINVAL, "-o needs options after it");
            return parse_options(invocation, rest ? rest : *(*next)++);
        }
        const struct flag *flag = find_flag(invocation->command, argument, *letter);
        if (!flag)
            return false;
        if (flag->setting.kind->takes != TAKES_NOTHING)
            return set_flag(invocation, flag, rest, next);
        if (!set_flag(invocation, flag, NULL, next))
            return false;
    }
    return true;
}

bool parse_arguments(struct invocation *invocation, char **arguments)
{
    bool only_operands = false;
    while (*arguments) {
        const char *argument = *arguments++;
        bool ok = true;
        if (only_operands || argument[0] != '-' || !argument[1])
            ok = VEC_PUSH(&invocation->operands, argument);
        else if (str_eq(argument, "--"))
            only_operands = true;
        else if (argument[1] == '-')
            ok = parse_word(invocation, argument, &arguments);
        else
            ok = parse_letters(invocation, argument, &arguments);
        if (!ok)
            return false;
    }
    return true;
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->operands.items);
    free(invocation->options.items);
    free(invocation->model.carry.items);
    free(invocation->session.libfuse_options.items);
    request_free(&invocation->request);
    arena_free(&invocation->arena);
}
