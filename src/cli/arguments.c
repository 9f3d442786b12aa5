#include "cli/cli.h"
#include "cli/options.h"
#include "cli/suggest.h"

#define FIELD(name) offsetof(struct invocation, name)

static const struct flag {
    char letter;
    unsigned needs;
    const char *name;
    size_t field;
} flags[] = {
    {'h', 0, "--help", FIELD(help)},
    {'V', 0, "--version", FIELD(version)},
    {'f', TAKES_MOUNT_OPTIONS, "--foreground", FIELD(foreground)},
    {'d', TAKES_MOUNT_OPTIONS, "--debug", FIELD(session.debug)},
    {'s', TAKES_MOUNT_OPTIONS, "--single-thread", FIELD(session.single_thread)},
    {'r', TAKES_MOUNT_OPTIONS, "--read-only", FIELD(model.read_only)},
    {0, TAKES_JSON, "--json", FIELD(json)},
    {0, TAKES_FORCE, "--force", FIELD(force)},
    {0, TAKES_DISCARD, "--discard", FIELD(discard)},
    {0, TAKES_VALUES, "--values", FIELD(values)},
};

static bool set_flag(struct invocation *invocation, const char *name, char letter)
{
    struct suggestion suggestion = {0};
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (flag->needs & ~invocation->command->takes)
            continue;
        if (letter ? letter == flag->letter : str_eq(name, flag->name)) {
            *(bool *)((char *)invocation + flag->field) = true;
            return true;
        }
        suggest(&suggestion, name, flag->name);
    }
    error_set(EINVAL, "unknown option %s", name);
    return suggestion.word && FAIL_HINT("did you mean %s?", suggestion.word);
}

/* One argument such as -f, -fs, -o or -otree. `*next` is the argument after it. */
static bool parse_letters(struct invocation *invocation, const char *argument, char ***next)
{
    for (const char *letter = argument + 1; *letter; letter++) {
        if (*letter == 'o' && invocation->command->takes & TAKES_MODEL_OPTIONS) {
            const char *list = letter[1] ? letter + 1 : **next ? *(*next)++ : NULL;
            return list ? parse_options(invocation, list)
                        : FAIL(EINVAL, "-o needs options after it");
        }
        if (!set_flag(invocation, argument, *letter))
            return false;
    }
    return true;
}

bool parse_arguments(struct invocation *invocation, char **arguments)
{
    bool only_operands = false;
    invocation->owner = invocation->group = UINT64_MAX;
    while (*arguments) {
        const char *argument = *arguments++;
        bool ok = true;
        if (only_operands || argument[0] != '-' || !argument[1])
            ok = VEC_PUSH(&invocation->operands, argument);
        else if (str_eq(argument, "--"))
            only_operands = true;
        else if (argument[1] == '-')
            ok = set_flag(invocation, argument, 0);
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
    free(invocation->session.libfuse_options.items);
    arena_free(&invocation->arena);
}
