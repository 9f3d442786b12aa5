/* Operands and flags. A command has the shared flags that it names, and its parameters. */
#include <unistd.h>

#include "cli/options.h"
#include "cli/suggest.h"
#include "cli/values.h"

static const struct flag {
    const char *name;
    char letter; /* only for one that takes no value */
    struct setting setting;
    const string_list *once; /* the values so far, if it may not be repeated */
} flags[] = {
    {"--help", 'h', SETS(AS_TRUE, help)},
    {"--version", 'V', SETS(AS_TRUE, version)},
    {"--foreground", 'f', SETS(AS_TRUE, foreground)},
    {"--debug", 'd', SETS(AS_TRUE, session.debug)},
    {"--single-thread", 's', SETS(AS_TRUE, session.single_thread)},
    {"--read-only", 'r', SETS(AS_TRUE, model.read_only)},
    {"--json", 0, SETS(AS_TRUE, request.json)},
    {"--fold", 0, SETS(AS_TRUE, fold)},
    {"--no-fold", 0, SETS(AS_TRUE, no_fold)},
    {"--depth", 0, SETS_AND_MARKS(AS_COUNT, depth, has_depth)},
    {"--dtype", 0, SETS(AS_TEXT, dtype)},
    {"--force", 0, SETS(AS_TRUE, request.force)},
    {"--discard", 0, SETS(AS_TRUE, request.discard)},
    {"--keep", 0, SETS(AS_TRUE, request.keep)},
    {"--values", 0, SETS(AS_TRUE, values)},
    {"--dry-run", 'n', SETS(AS_TRUE, request.dry_run)},
    {"--commit", 0, SETS(AS_TRUE, request.commit)},
    {"--only", 0, SETS(AS_TEXTS, request.globs)},
    {"--except", 0, SETS(AS_TEXTS, request.excepts)},
};

static bool takes_flag(const struct command *command, const struct flag *flag)
{
    return has_word("--help --version", flag->name) || command_has_flag(command, flag->name);
}

static struct flag own_flag(const struct invocation *invocation, const struct parameter *parameter)
{
    size_t position = (size_t)(parameter - invocation->command->parameters);
    size_t field = offsetof(struct invocation, request.arguments) + position * sizeof(string_list);
    bool is_switch = parameter->kind == PARAMETER_SWITCH;
    struct flag flag = {parameter->name, 0, {is_switch ? AS_SWITCH : AS_TEXTS, field}};
    if (!is_switch && !parameter->repeats)
        flag.once = &invocation->request.arguments[position];
    return flag;
}

/* Finds a flag by its letter, or if that is 0, by the name that is `typed`. */
static bool find_flag(struct flag *found, const struct invocation *invocation, const char *typed,
                      char letter)
{
    struct suggestion suggestion = {0};
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!takes_flag(invocation->command, flag))
            continue;
        *found = *flag;
        if (letter ? letter == flag->letter : str_eq(typed, flag->name))
            return true;
        suggest(&suggestion, typed, flag->name);
    }
    PARAMETER_EACH (parameter, invocation->command) {
        if (!parameter_is_flag(parameter))
            continue;
        *found = own_flag(invocation, parameter);
        if (!letter && str_eq(typed, parameter->name))
            return true;
        suggest(&suggestion, typed, parameter->name);
    }
    error_set(EINVAL, "unknown option %s", typed);
    if (suggestion.word)
        error_append("did you mean %s?", suggestion.word);
    return false;
}

bool flag_needs_value(const struct invocation *invocation, const char *word)
{
    struct flag flag;
    return str_eq(word, "-o") ||
           (find_flag(&flag, invocation, word, 0) && flag.setting.kind >= FIRST_NEEDING_VALUE);
}

void visit_flags(const struct command *command, flag_visitor *visit, void *context)
{
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (takes_flag(command, flag))
            visit(context, command, flag->name);
    PARAMETER_EACH (parameter, command)
        if (parameter_is_flag(parameter))
            visit(context, command, parameter->name);
}

/* A flag that needs a value and has none `attached` takes the next argument, whatever it is. */
static bool set_flag(struct invocation *invocation, const struct flag *flag, const char *attached,
                     char ***next)
{
    bool is_marked = flag->setting.mark && *(bool *)((char *)invocation + flag->setting.mark);
    if (is_marked || (flag->once && flag->once->count))
        return FAIL(EINVAL, "%s is given twice", flag->name);
    const char *value = attached;
    if (!value && flag->setting.kind >= FIRST_NEEDING_VALUE && **next)
        value = *(*next)++;
    return setting_apply(flag->setting, invocation, value) || FAIL_IN("%s", flag->name);
}

/* One argument such as --json or --name=value. `*next` is the argument after it. */
static bool parse_word(struct invocation *invocation, const char *argument, char ***next)
{
    size_t length = strcspn(argument, "=");
    const char *name = arena_copy(&invocation->arena, argument, length);
    struct flag flag;
    if (!name || !find_flag(&flag, invocation, name, 0))
        return false;
    return set_flag(invocation, &flag, argument[length] ? argument + length + 1 : NULL, next);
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
        struct flag flag;
        if (!find_flag(&flag, invocation, argument, *letter) ||
            !set_flag(invocation, &flag, NULL, next))
            return false;
    }
    return true;
}

/* Such as -x or -outer(a, b), where the formula is due. */
static bool is_negated_formula(const struct invocation *invocation, const char *argument)
{
    if (invocation->operands.count != 1 ||
        invocation->command->parameters->kind != PARAMETER_FORMULA)
        return false;
    const char *rest = argument + 1 + strspn(argument + 1, "nhV");
    return argument[1] != '-' && *rest && (*rest != 'o' || starts_with(rest, "outer("));
}

bool parse_arguments(struct invocation *invocation, char **arguments)
{
    bool only_operands = false;
    while (*arguments) {
        const char *argument = *arguments++;
        bool ok = true;
        if (only_operands || argument[0] != '-' || !argument[1] ||
            is_negated_formula(invocation, argument))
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

static bool check_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    size_t count = invocation->operands.count;
    if (count > command->max_operands)
        return FAIL(EINVAL, "unexpected argument \"%s\" (put a path with spaces in quotes)",
                    invocation->operands.items[command->max_operands]);
    return count >= command->min_operands || FAIL(EINVAL, "an argument is missing");
}

static bool assign_operands(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    struct request *request = &invocation->request;
    size_t next = 1;
    PARAMETER_EACH (parameter, command) {
        if (parameter_is_flag(parameter))
            continue;
        string_list *values = parameter->kind == PARAMETER_GLOB
                                  ? &request->globs
                                  : &request->arguments[parameter - command->parameters];
        size_t end = parameter->repeats ? SIZE_MAX : next + 1;
        for (; next < end && next < invocation->operands.count; next++)
            if (!VEC_PUSH(values, invocation->operands.items[next]))
                return false;
    }
    return true;
}

static bool decide_folding(struct invocation *invocation)
{
    if (invocation->fold && invocation->no_fold)
        return FAIL(EINVAL, "give either --fold or --no-fold, not both");
    if (invocation->fold && invocation->request.json)
        return FAIL(EINVAL, "JSON is never folded, so --fold cannot go with --json");
    bool may_fold = command_has_flag(invocation->command, "--fold") && !invocation->request.json &&
                    !invocation->no_fold;
    if (may_fold && invocation->fold)
        invocation->request.fold = FOLD_RUNS;
    else if (may_fold && isatty(STDOUT_FILENO))
        invocation->request.fold = FOLD_CHANGES;
    return true;
}

bool make_request(struct invocation *invocation)
{
    invocation->request.verb = invocation->command->name;
    if (invocation->has_depth && !invocation->depth)
        return FAIL(EINVAL, "--depth counts the parts of a name, so it starts at 1");
    return check_operands(invocation) && assign_operands(invocation) && decide_folding(invocation);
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
